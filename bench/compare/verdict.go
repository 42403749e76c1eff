package main

import (
	_ "embed"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/bench/internal/chart"
	"github.com/shmrma/shmrma/bench/internal/measure"
	"github.com/shmrma/shmrma/bench/internal/report"
)

//go:embed targets.csv
var targetsText string

// A target is the highest allowed ratio to the fastest peer.
type target struct {
	sameFlavor bool // otherwise the peer uses an allocate window, its best case
	ratio      map[subject]float64
}

var targets = func() map[string]target {
	records, _ := csv.NewReader(strings.NewReader(targetsText)).ReadAll() // the tests check the file
	byCell := map[string]target{}
	for _, record := range records[1:] {
		inGo, _ := strconv.ParseFloat(record[2], 64)
		inMPI, _ := strconv.ParseFloat(record[3], 64)
		byCell[record[0]] = target{record[1] == "same", map[subject]float64{goAPI: inGo, insideMPI: inMPI}}
	}
	return byCell
}()

func (s scope) printTable(w io.Writer, t *times) (missed int) {
	ours := t.runners(s.subjects...)
	heading := []string{"flavor", "cell", "best peer", "reference"}
	for _, r := range ours {
		heading = append(heading, " "+r.String(), "ratio/target", "")
	}
	grid := report.Grid{Left: 2, Gap: 2}
	grid.Row(heading...)
	for _, flavor := range s.flavors {
		for _, cell := range s.cells {
			reference := t.bestPeer(measure.Allocate, cell)
			if targets[cell].sameFlavor {
				reference = t.bestPeer(flavor, cell)
			}
			row := []string{string(flavor), cell, chart.Time(t.bestPeer(flavor, cell)), chart.Time(reference)}
			for _, r := range ours {
				nanoseconds, goal, verdict := t.of[key{r, flavor, cell}], targets[cell].ratio[r.subject], "ok"
				if nanoseconds/reference > goal {
					verdict = "MISS"
					missed++
				}
				row = append(row, chart.Time(nanoseconds), fmt.Sprintf("%.2f/%.2f", nanoseconds/reference, goal), verdict)
			}
			grid.Row(row...)
		}
	}
	fmt.Fprintf(w, "%s# peers: %s\n\n", t.machine.Comment(), t.peerNames())
	grid.Print(w)
	all := len(s.flavors) * len(s.cells) * len(ours)
	fmt.Fprintf(w, "\n%d of %d figures meet their target\n", all-missed, all)
	return missed
}

func (t *times) peerNames() string {
	var names []string
	for _, r := range t.runners(peer) {
		names = append(names, r.library)
	}
	return strings.Join(names, ", ")
}
