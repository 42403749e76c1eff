package comparison

import (
	"embed"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

var (
	//go:embed peer
	sources embed.FS
	//go:embed targets.csv
	cellsTargets string
	//go:embed shapes.csv
	shapesTargets string
)

// A suite is a command of shmbench, and the C program that does the same work.
type suite struct {
	name, program string
	cells         []string
}

var suites = []suite{{"cells", "rmacells", measure.CellNames()}, {"shapes", "shapes", measure.ShapeNames()}}

var allCells = slices.Concat(measure.CellNames(), measure.ShapeNames())

// makesWindows tells the cells whose iterations make windows or attachments. No one route is theirs.
func makesWindows(cell string) bool {
	return strings.HasPrefix(cell, "life_") || strings.HasPrefix(cell, "open_close_")
}

// A target is the highest allowed ratio to a reference.
type target struct {
	// The fastest peer on an "allocate" window, or on the "same" flavor; or the "host" itself on that flavor.
	against string
	ratio   map[subject]float64
}

// A table with one ratio holds the Go API to it too.
var targets = func() map[string]target {
	byCell := map[string]target{}
	for _, text := range []string{cellsTargets, shapesTargets} {
		records, _ := csv.NewReader(strings.NewReader(text)).ReadAll() // the tests check the files
		for _, record := range records[1:] {
			inGo, _ := strconv.ParseFloat(record[2], 64)
			inMPI, _ := strconv.ParseFloat(record[len(record)-1], 64)
			byCell[record[0]] = target{record[1], map[subject]float64{goAPI: inGo, insideMPI: inMPI}}
		}
	}
	return byCell
}()
