package comparison

import (
	"cmp"
	"fmt"
	"io"

	"github.com/shmrma/shmrma/internal/benchmark/chart"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

// plot draws how many times faster than the best peer each subject is, on the same flavor of window.
func (s scope) plot(w io.Writer, t *times) error {
	var groups []chart.Group
	for _, flavor := range s.flavors {
		group := chart.Group{Title: fmt.Sprintf("%s windows\nroute %s", flavor, t.routeNames(flavor))}
		for _, who := range s.subjects {
			runners := t.runners(who)
			if runners == nil {
				continue
			}
			series := chart.Series{Name: "shmrma, " + runners[0].String()}
			if len(runners) > 1 {
				series.Name = fmt.Sprintf("shmrma inside an MPI, C program unchanged (slowest of %d)", len(runners))
			}
			for _, cell := range s.cells {
				slowest := 0.0
				for _, r := range runners {
					slowest = max(slowest, t.of[key{r, flavor, cell}])
				}
				speedUp := 0.0 // no bar
				if slowest > 0 {
					speedUp = t.bestPeer(flavor, cell) / slowest
				}
				series.Values = append(series.Values, speedUp)
			}
			group.Series = append(group.Series, series)
		}
		groups = append(groups, group)
	}
	rival, against := "the fastest library", "the fastest of "+t.peerNames()
	if len(t.runners(peer)) == 1 {
		rival, against = "the MPI alone", t.peerNames()
	}
	scale := chart.BarScale{Axis: chart.Axis{Label: "speed-up over " + rival, Text: chart.Factor}, Base: 1, Limit: 100, Value: chart.Factor}
	return chart.Bars(s.cells, scale, groups...).WriteSVG(w, "shmrma against "+against, t.caption()+"; bars stop at 100×")
}

// routeNames allows for times that an earlier release has saved.
func (t *times) routeNames(flavor measure.Flavor) string {
	return cmp.Or(t.routesOf(flavor), "not recorded")
}
