package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/bench/internal/chart"
	"github.com/shmrma/shmrma/bench/internal/choice"
	"github.com/shmrma/shmrma/bench/internal/measure"
)

const gap = 3

func fixed(decimals int, value float64) string { return strconv.FormatFloat(value, 'f', decimals, 64) }

func route(r measure.Result) string { return cmp.Or(r.Route, "-") }

func byFlavor(r measure.Result) string { return string(r.Flavor) }

func byName(r measure.Result) string { return r.Name }

func cellsTable(r *Report, w io.Writer) {
	flavors, _ := groups(r.Results, byFlavor)
	heading := []string{"cell"}
	for _, flavor := range flavors {
		heading = append(heading, flavor, "spread", "route")
	}
	grid := Grid{Left: 1, Gap: gap}
	grid.Row(heading...)
	names, cells := groups(r.Results, byName)
	for _, name := range names {
		row := []string{name}
		for _, flavor := range flavors {
			if c, timed := find(cells[name], byFlavor, flavor); timed {
				row = append(row, chart.Time(c.Nanoseconds), fixed(0, 100*(c.Max-c.Min)/c.Nanoseconds)+"%", route(c))
			} else {
				row = append(row, "-", "-", "-")
			}
		}
		grid.Row(row...)
	}
	fmt.Fprintln(w)
	grid.Print(w)
}

func find(results []measure.Result, key func(measure.Result) string, want string) (measure.Result, bool) {
	for _, r := range results {
		if key(r) == want {
			return r, true
		}
	}
	return measure.Result{}, false
}

func bySweep(r measure.Result) string { return fmt.Sprintf("%s, %s, %s", r.Name, r.Sync, r.Flavor) }

func sweepTable(r *Report, w io.Writer) {
	keys, sweeps := groups(r.Results, bySweep)
	for _, key := range keys {
		first := sweeps[key][0]
		fmt.Fprintf(w, "\n# Operation: %s\n# Window creation: %s\n# Synchronization: %s\n", first.Name, first.Flavor, first.Sync)
		grid := Grid{Left: 1, Gap: gap}
		grid.Row("# Size", "Latency (us)", "Min (us)", "Max (us)", "Bandwidth (MB/s)", "Route")
		for _, p := range sweeps[key] {
			grid.Row(strconv.Itoa(p.Bytes), fixed(3, p.Nanoseconds/1e3), fixed(3, p.Min/1e3), fixed(3, p.Max/1e3), fixed(2, millions(p)), route(p))
		}
		grid.Print(w)
	}
}

// matrix returns the times by rank and rank, with zero on the diagonal.
func (r *Report) matrix() [][]float64 {
	times := each(r.Places, func(measure.Place) []float64 { return make([]float64, len(r.Places)) })
	for _, p := range r.Results {
		times[p.From][p.To], times[p.To][p.From] = p.Nanoseconds, p.Nanoseconds
	}
	return times
}

func matrixTable(r *Report, w io.Writer) {
	routes, _ := groups(r.Results, route)
	fmt.Fprintf(w, "# routes: %s\n\n", strings.Join(routes, ", "))
	grid := Grid{Gap: 1}
	grid.Row(append([]string{"rank", "cpu", "numa", "|"}, each(r.Places, func(p measure.Place) string { return strconv.Itoa(p.Rank) })...)...)
	for rank, times := range r.matrix() {
		place, numa := r.Places[rank], "-"
		if place.NUMA >= 0 {
			numa = strconv.Itoa(place.NUMA)
		}
		row := each(times, func(t float64) string { return fixed(0, t) })
		row[rank] = "-"
		grid.Row(append([]string{strconv.Itoa(rank), strconv.Itoa(place.CPU), numa, "|"}, row...)...)
	}
	grid.Print(w)
}

func byPattern(r measure.Result) string { return fmt.Sprintf("%s, %s", r.Name, r.Flavor) }

func scaleTable(r *Report, w io.Writer) {
	grid := Grid{Left: 2, Gap: gap}
	grid.Row("flavor", "operation", "ranks", "time", "min", "max", "million/s in all", "route")
	for _, p := range r.Results {
		grid.Row(string(p.Flavor), p.Name, strconv.Itoa(p.Ranks), chart.Time(p.Nanoseconds), chart.Time(p.Min), chart.Time(p.Max), fixed(3, millions(p)), route(p))
	}
	fmt.Fprintln(w)
	grid.Print(w)
}

// tuneTable comments out all but the exports, so that a shell can read it.
func tuneTable(r *Report, w io.Writer) {
	grid := Grid{Left: 1, Gap: gap}
	grid.Row("operation", "size", "time", "min", "max", "route")
	for _, p := range r.Results {
		grid.Row(p.Name, choice.Bytes(p.Bytes), chart.Time(p.Nanoseconds), chart.Time(p.Min), chart.Time(p.Max), route(p))
	}
	var text strings.Builder
	grid.Print(&text)
	fmt.Fprintf(w, "\n%s\n%s", commentOut(text.String()), r.advice())
}

func tcpTable(r *Report, w io.Writer) {
	grid := Grid{Left: 1, Gap: gap}
	grid.Row("cell", "shmrma", "min", "max", "bare", "time/bare", "MB/s", "rate/bare")
	for _, p := range r.Results {
		grid.Row(p.Name, chart.Time(p.Nanoseconds), chart.Time(p.Min), chart.Time(p.Max), chart.Time(p.Reference),
			fixed(2, ratio(p)), fixed(2, millions(p)), fixed(0, 100/ratio(p))+"%")
	}
	fmt.Fprintln(w)
	grid.Print(w)
}
