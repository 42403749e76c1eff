package comparison

import (
	"fmt"
	"io"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/chart"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

func (t *times) reference(k key) float64 {
	switch against := targets[k.cell].against; {
	case against == "allocate":
		return t.bestPeer(measure.Allocate, k.cell)
	case against == "host" && k.subject == insideMPI:
		return t.of[key{runner{peer, k.library}, k.flavor, k.cell}]
	}
	return t.bestPeer(k.flavor, k.cell)
}

func (s scope) printTable(w io.Writer, t *times) (missed int) {
	ours := t.runners(s.subjects...)
	heading := []string{"flavor", "cell", "best peer", "reference"}
	for _, r := range ours {
		heading = append(heading, " "+r.String(), "ratio/target", "")
	}
	all := 0
	grid := report.Grid{Left: 2, Gap: 2}
	grid.Row(heading...)
	for _, flavor := range s.flavors {
		for _, cell := range s.cellsOf(flavor) {
			all += len(ours)
			reference := t.reference(key{runner{subject: goAPI}, flavor, cell})
			row := []string{string(flavor), cell, chart.Time(t.bestPeer(flavor, cell)), chart.Time(reference)}
			for _, r := range ours {
				nanoseconds, goal, verdict := t.of[key{r, flavor, cell}], targets[cell].ratio[r.subject], "ok"
				ratio := nanoseconds / t.reference(key{r, flavor, cell})
				if ratio > goal {
					verdict = "MISS"
					missed++
				}
				row = append(row, chart.Time(nanoseconds), fmt.Sprintf("%.2f/%.2f", ratio, goal), verdict)
			}
			grid.Row(row...)
		}
	}
	fmt.Fprintf(w, "%s# peers: %s\n\n", t.machine.Comment(), t.peerNames())
	grid.Print(w)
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
