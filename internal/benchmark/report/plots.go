package report

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/chart"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

func (r *Report) writeSVG(b *bytes.Buffer) error {
	title := r.title
	if r.Ending != "" {
		title += " (" + string(r.Ending) + ")"
	}
	return r.plot(r).WriteSVG(b, title, r.Machine.Caption()+"; ranks: "+r.facts().Get("ranks"))
}

func routeName(r measure.Result) string { return r.Route }

// routesOf names the routes of results in one phrase.
func routesOf(results []measure.Result) string {
	routes, _ := groups(results, routeName)
	switch routes = slices.DeleteFunc(routes, func(name string) bool { return name == "" }); len(routes) {
	case 0:
		return "no route"
	case 1:
		return "route " + routes[0]
	}
	return "routes " + strings.Join(routes, ", ")
}

func cellsPlot(r *Report) chart.Figure {
	names, series := cellSeries(r.Results)
	return chart.Bars(names, chart.BarScale{Axis: chart.TimeAxis, Base: 1, Value: chart.Time}, chart.Group{Series: series})
}

// cellSeries has one for each flavor. It is named after its commonest route, and notes the others.
func cellSeries(results []measure.Result) (names []string, series []chart.Series) {
	names, _ = groups(results, byName)
	flavors, cells := groups(results, byFlavor)
	return names, each(flavors, func(flavor string) chart.Series {
		routes, taking := groups(cells[flavor], routeName)
		usual := slices.MaxFunc(routes, func(a, b string) int { return len(taking[a]) - len(taking[b]) })
		s := chart.Series{Name: flavor + " windows, " + routesOf(taking[usual])}
		if len(routes) > 1 {
			s.Name += " unless noted"
		}
		for _, name := range names {
			c, _ := find(cells[flavor], byName, name)
			var note string
			if c.Route != usual {
				note = cmp.Or(c.Route, "no route")
			}
			s.Values, s.Notes = append(s.Values, c.Nanoseconds), append(s.Notes, note)
		}
		return s
	})
}

// curves has one for each key. Its name says where along x the route changes.
func curves(results []measure.Result, key func(measure.Result) string, x chart.Axis, point func(measure.Result) chart.Point) []chart.Curve {
	keys, members := groups(results, key)
	return each(keys, func(k string) chart.Curve {
		ordered := slices.SortedStableFunc(slices.Values(members[k]), func(a, b measure.Result) int { return point(a).X - point(b).X })
		var routes, latest string
		for _, r := range ordered {
			switch {
			case r.Route == latest || r.Route == "":
				continue
			case latest == "":
				routes = "route " + r.Route
			default:
				routes += fmt.Sprintf(", %s from %s", r.Route, x.Text(float64(point(r).X)))
			}
			latest = r.Route
		}
		return chart.Curve{Name: fmt.Sprintf("%s (%s)", k, cmp.Or(routes, "no route")), Points: each(ordered, point)}
	})
}

func timeAt(x int, r measure.Result) chart.Point {
	return chart.Point{X: x, Y: r.Nanoseconds, Low: r.Min, High: r.Max}
}

func bandwidth(r measure.Result) chart.Point { return chart.Point{X: r.Bytes, Y: r.Rate} }

func sweepPlot(r *Report) chart.Figure {
	time := func(p measure.Result) chart.Point { return timeAt(p.Bytes, p) }
	return chart.Lines(chart.SizeAxis,
		chart.Panel{Axis: chart.TimeAxis, Curves: curves(r.Results, bySweep, chart.SizeAxis, time)},
		chart.Panel{Axis: chart.BandwidthAxis, Curves: curves(r.Results, bySweep, chart.SizeAxis, bandwidth)})
}

// matrixPlot keeps the ranks of a host, and those of a NUMA node, together. It names them by their CPUs if those differ.
func matrixPlot(r *Report) chart.Figure {
	host := func(p measure.Place) int {
		return slices.IndexFunc(r.Places, func(q measure.Place) bool { return q.Host == p.Host })
	}
	places := slices.SortedStableFunc(slices.Values(r.Places), func(a, b measure.Place) int {
		return cmp.Or(host(a)-host(b), a.NUMA-b.NUMA, a.CPU-b.CPU)
	})
	byRank := r.matrix()
	times := each(places, func(from measure.Place) []float64 {
		return each(places, func(to measure.Place) float64 { return byRank[from.Rank][to.Rank] })
	})
	label, number := "CPU", func(p measure.Place) int { return p.CPU }
	for i := 1; i < len(places); i++ {
		if places[i].Host != places[0].Host || places[i].CPU == places[i-1].CPU {
			label, number = "rank", func(p measure.Place) int { return p.Rank }
		}
	}
	sides := each(places, func(p measure.Place) chart.Side {
		return chart.Side{Name: strconv.Itoa(number(p)), Group: fmt.Sprint(p.Host, " ", p.NUMA)}
	})
	note := "One way, in ns, by " + routesOf(r.Results) + "."
	if slices.ContainsFunc(sides, func(s chart.Side) bool { return s.Group != sides[0].Group }) {
		note += " Lines part the NUMA nodes and hosts."
	}
	if len(r.Results) == 0 {
		note = ""
	}
	return chart.Heat(label, sides, times).Noting(note)
}

var ranksAxis = chart.Axis{Label: "ranks", Text: func(n float64) string { return strconv.Itoa(int(n)) }}

func scalePlot(r *Report) chart.Figure { return chart.Lines(ranksAxis, scalePanels(r.Results)...) }

func scalePanels(results []measure.Result) []chart.Panel {
	time := func(p measure.Result) chart.Point { return timeAt(p.Ranks, p) }
	rate := func(p measure.Result) chart.Point { return chart.Point{X: p.Ranks, Y: p.Rate} }
	return []chart.Panel{
		{Axis: chart.TimeAxis, Curves: curves(results, byPattern, ranksAxis, time)},
		{Axis: chart.RateAxis, Curves: curves(results, byPattern, ranksAxis, rate)},
	}
}

func tunePlot(r *Report) chart.Figure {
	copies := slices.DeleteFunc(slices.Clone(r.Results), func(p measure.Result) bool {
		return p.Name != measure.CachedPut && p.Name != measure.StreamedPut
	})
	banded := func(p measure.Result) chart.Point {
		return chart.Point{X: p.Bytes, Y: p.Rate, Low: p.Rate * p.Nanoseconds / p.Max, High: p.Rate * p.Nanoseconds / p.Min}
	}
	return chart.Lines(chart.SizeAxis, chart.Panel{Axis: chart.BandwidthAxis, Curves: curves(copies, byName, chart.SizeAxis, banded)})
}

func tcpPlot(r *Report) chart.Figure {
	return chart.Bars(each(r.Results, byName), chart.BarScale{Axis: chart.TimeAxis, Base: 1e3, Value: chart.Time}, chart.Group{Series: []chart.Series{
		{Name: "shmrma, " + routesOf(r.Results), Values: each(r.Results, nanoseconds)},
		{Name: "bare connection", Values: each(r.Results, func(p measure.Result) float64 { return p.Reference })},
	}})
}
