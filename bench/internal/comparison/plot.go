package comparison

import (
	"fmt"
	"io"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/shmrma/shmrma/bench/internal/chart"
)

// plot draws how many times faster than the best peer each subject is, on the same flavor of window.
func (s scope) plot(w io.Writer, t *times) error {
	var groups []chart.Group
	for _, flavor := range s.flavors {
		group := chart.Group{Title: string(flavor) + " windows"}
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
	scale := chart.BarScale{Axis: chart.Axis{Label: "times as fast as the best peer", Text: factor}, Base: 1, Limit: 100, Value: factor}
	return chart.Bars(s.cells, scale, groups...).WriteSVG(w, "shmrma against the fastest of "+t.peerNames(), t.machine.Caption()+"; two ranks on two cores; bars stop at 100×")
}

func factor(times float64) string {
	switch {
	case times < 0.995:
		return fmt.Sprintf("%.2f×", times)
	case times < 9.95:
		return humanize.FtoaWithDigits(math.Round(times*10)/10, 1) + "×"
	}
	return humanize.Comma(int64(math.Round(times))) + "×"
}
