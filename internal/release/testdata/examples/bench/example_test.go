package bench_test

import (
	"encoding/csv"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/shmrma/shmrma/bench"
	"github.com/shmrma/shmrma/comm"
)

func Example() {
	cells, err := bench.Cells(bench.Options{Flavors: "create", Operations: "put_8B, cas", Batch: 100 * time.Microsecond})
	if err != nil {
		log.Fatal(err)
	}
	err = comm.Run(2, func(world *comm.Comm) error {
		report, err := cells.Run(world, nil)
		if report == nil { // a failure, or not rank 0
			return err
		}
		var text strings.Builder
		if err := report.Write(&text, "csv"); err != nil {
			return err
		}
		rows, err := csv.NewReader(strings.NewReader(text.String())).ReadAll()
		for _, row := range rows {
			fmt.Println(row[0], row[1]) // row[2] holds the nanoseconds
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// create put_8B
	// create cas
}
