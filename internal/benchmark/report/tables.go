package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/chart"
	"github.com/shmrma/shmrma/internal/benchmark/choice"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

// A table prints each of its lines as soon as the results in it are there.
type table struct {
	row func(w *Writer, i int) // takes the result of that index
	end func(w *Writer)        // may be nil
}

const gap = 3

// Later rows are not known when the first is printed, so columns start with these widths.
const nameWidth, sizeWidth, timeWidth, routeWidth = 22, 8, 8, 7

func fixed(decimals int, value float64) string { return strconv.FormatFloat(value, 'f', decimals, 64) }

func route(r measure.Result) string { return cmp.Or(r.Route, "-") }

func byFlavor(r measure.Result) string { return string(r.Flavor) }

func byName(r measure.Result) string { return r.Name }

func bySweep(r measure.Result) string { return fmt.Sprintf("%s, %s, %s", r.Name, r.Sync, r.Flavor) }

func byPattern(r measure.Result) string { return fmt.Sprintf("%s, %s", r.Name, r.Flavor) }

func find(results []measure.Result, key func(measure.Result) string, want string) (measure.Result, bool) {
	for _, r := range results {
		if key(r) == want {
			return r, true
		}
	}
	return measure.Result{}, false
}

// begin starts a table. Its heading is printed with its first line.
func (w *Writer) begin(grid Grid, heading ...string) {
	w.grid = grid
	w.grid.Row(heading...)
}

func (w *Writer) line(fields ...string) {
	w.grid.Row(fields...)
	w.grid.Print(&w.text)
}

// cellsTable has a line for each cell, with the flavors side by side.
var cellsTable = table{
	row: func(w *Writer, i int) {
		if i == 0 {
			heading, widths := []string{"cell"}, []int{nameWidth}
			for _, flavor := range w.Flavors {
				heading, widths = append(heading, string(flavor), "spread", "route"), append(widths, timeWidth, 0, routeWidth)
			}
			w.printf("\n")
			w.begin(Grid{Left: 1, Gap: gap, Widths: widths}, heading...)
		}
		w.cellLines(w.timedOnAll)
	},
	end: func(w *Writer) { w.cellLines(func([]measure.Result) bool { return true }) },
}

// timedOnAll reports whether the results of one cell cover every flavor that has it.
func (r *Report) timedOnAll(results []measure.Result) bool {
	return !slices.ContainsFunc(r.Flavors, func(f measure.Flavor) bool {
		_, timed := find(results, byFlavor, string(f))
		return !timed && measure.Exists(f, results[0].Name)
	})
}

// cellLines prints the next lines, as far as they are ready.
func (w *Writer) cellLines(ready func([]measure.Result) bool) {
	names, cells := groups(w.Results, byName)
	for ; w.cells < len(names) && ready(cells[names[w.cells]]); w.cells++ {
		w.cellLine(cells[names[w.cells]])
	}
}

func (w *Writer) cellLine(results []measure.Result) {
	fields := []string{results[0].Name}
	for _, flavor := range w.Flavors {
		if c, timed := find(results, byFlavor, string(flavor)); timed {
			fields = append(fields, chart.Time(c.Nanoseconds), fixed(0, 100*(c.Max-c.Min)/c.Nanoseconds)+"%", route(c))
		} else {
			fields = append(fields, "-", "-", "-")
		}
	}
	w.line(fields...)
}

var sweepTable = table{row: func(w *Writer, i int) {
	p := w.Results[i]
	if i == 0 || bySweep(p) != bySweep(w.Results[i-1]) {
		w.printf("\n# Operation: %s\n# Window creation: %s\n# Synchronization: %s\n", p.Name, p.Flavor, p.Sync)
		w.begin(Grid{Left: 1, Gap: gap, Widths: []int{sizeWidth + 2, 0, timeWidth + 2, timeWidth + 2, 0, routeWidth}},
			"# Size", "Latency (us)", "Min (us)", "Max (us)", "Bandwidth (MB/s)", "Route")
	}
	w.line(strconv.Itoa(p.Bytes), fixed(3, p.Nanoseconds/1e3), fixed(3, p.Min/1e3), fixed(3, p.Max/1e3), fixed(2, millions(p)), route(p))
}}

// matrix returns the times by rank and rank, with zero on the diagonal and for pairs that were not timed.
func (r *Report) matrix() [][]float64 {
	times := each(r.Places, func(measure.Place) []float64 { return make([]float64, len(r.Places)) })
	for _, p := range r.Results {
		times[p.From][p.To], times[p.To][p.From] = p.Nanoseconds, p.Nanoseconds
	}
	return times
}

// matrixTable relies on the order of the pairs: by their first rank, then by their second, which is higher.
var matrixTable = table{
	row: func(w *Writer, i int) {
		if p := w.Results[i]; p.To == len(w.Places)-1 {
			w.matrixLine(p.From)
		}
	},
	end: func(w *Writer) {
		if len(w.Results) == 0 {
			return
		}
		p := w.Results[len(w.Results)-1]
		next := p.From
		if p.To == len(w.Places)-1 {
			next++
		}
		for ; next < len(w.Places); next++ {
			w.matrixLine(next)
		}
		routes, pairs := groups(w.Results, route)
		w.printf("\n# routes: %s\n", strings.Join(routes, ", "))
		for _, name := range routes[1:] {
			w.printf("# not %s but %s: %s\n", routes[0], name,
				strings.Join(each(pairs[name], func(p measure.Result) string { return fmt.Sprint(p.From, "-", p.To) }), " "))
		}
	},
}

func (w *Writer) matrixLine(rank int) {
	times := each(w.matrix()[rank], func(t float64) string {
		if t == 0 {
			return "-"
		}
		return fixed(0, t)
	})
	if rank == 0 { // which has a time for every distance
		widest := slices.Max(each(times, func(t string) int { return len(t) }))
		w.printf("\n")
		w.begin(Grid{Gap: 1, Widths: append(make([]int, 4), slices.Repeat([]int{widest}, len(times))...)},
			append([]string{"rank", "cpu", "numa", "|"}, each(w.Places, func(p measure.Place) string { return strconv.Itoa(p.Rank) })...)...)
	}
	place, numa := w.Places[rank], "-"
	if place.NUMA >= 0 {
		numa = strconv.Itoa(place.NUMA)
	}
	w.line(append([]string{strconv.Itoa(rank), strconv.Itoa(place.CPU), numa, "|"}, times...)...)
}

// plainTable has a line for each result.
func plainTable(grid Grid, heading []string, fields func(measure.Result) []string) table {
	return table{row: func(w *Writer, i int) {
		if i == 0 {
			w.printf("\n")
			w.begin(grid, heading...)
		}
		w.line(fields(w.Results[i])...)
	}}
}

var scaleTable = plainTable(
	Grid{Left: 2, Gap: gap, Widths: []int{len(measure.Allocate), nameWidth, 0, timeWidth, timeWidth, timeWidth, 0, routeWidth}},
	[]string{"flavor", "operation", "ranks", "time", "min", "max", "million/s in all", "route"},
	func(p measure.Result) []string {
		return []string{string(p.Flavor), p.Name, strconv.Itoa(p.Ranks), chart.Time(p.Nanoseconds), chart.Time(p.Min), chart.Time(p.Max), fixed(3, millions(p)), route(p)}
	})

// tuneTable is all comments, so that a shell can read it.
var tuneTable = plainTable(
	Grid{Left: 1, Gap: gap, Widths: []int{nameWidth, sizeWidth, timeWidth, timeWidth, timeWidth, routeWidth}},
	[]string{"# operation", "size", "time", "min", "max", "route"},
	func(p measure.Result) []string {
		return []string{"# " + p.Name, choice.Bytes(p.Bytes), chart.Time(p.Nanoseconds), chart.Time(p.Min), chart.Time(p.Max), route(p)}
	})

var tcpTable = plainTable(
	Grid{Left: 1, Gap: gap, Widths: []int{sizeWidth, timeWidth, timeWidth, timeWidth, timeWidth, 0, timeWidth}},
	[]string{"cell", "shmrma", "min", "max", "bare", "time/bare", "MB/s", "rate/bare"},
	func(p measure.Result) []string {
		return []string{
			p.Name, chart.Time(p.Nanoseconds), chart.Time(p.Min), chart.Time(p.Max), chart.Time(p.Reference),
			fixed(2, ratio(p)), fixed(2, millions(p)), fixed(0, 100/ratio(p)) + "%",
		}
	})
