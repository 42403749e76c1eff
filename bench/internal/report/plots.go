package report

import (
	"slices"
	"strconv"

	"github.com/shmrma/shmrma/bench/internal/chart"
	"github.com/shmrma/shmrma/bench/internal/measure"
)

func cellsPlot(r *Report) chart.Figure {
	names, _ := groups(r.Results, byName)
	flavors, cells := groups(r.Results, byFlavor)
	series := each(flavors, func(flavor string) chart.Series {
		return chart.Series{Name: flavor, Values: each(names, func(name string) float64 {
			c, _ := find(cells[flavor], byName, name)
			return c.Nanoseconds
		})}
	})
	return chart.Bars(names, chart.BarScale{Axis: chart.TimeAxis, Base: 1, Value: chart.Time}, chart.Group{Series: series})
}

func curves(results []measure.Result, key func(measure.Result) string, point func(measure.Result) chart.Point) []chart.Curve {
	keys, members := groups(results, key)
	return each(keys, func(k string) chart.Curve { return chart.Curve{Name: k, Points: each(members[k], point)} })
}

func timeAt(x int, r measure.Result) chart.Point {
	return chart.Point{X: x, Y: r.Nanoseconds, Low: r.Min, High: r.Max}
}

func bandwidth(r measure.Result) chart.Point { return chart.Point{X: r.Bytes, Y: r.Rate} }

func sweepPlot(r *Report) chart.Figure {
	key := func(p measure.Result) string { return bySweep(p) + " (" + p.Route + ")" }
	return chart.Lines(chart.SizeAxis,
		chart.Panel{Axis: chart.TimeAxis, Curves: curves(r.Results, key, func(p measure.Result) chart.Point { return timeAt(p.Bytes, p) })},
		chart.Panel{Axis: chart.BandwidthAxis, Curves: curves(r.Results, key, bandwidth)})
}

func matrixPlot(r *Report) chart.Figure { return chart.Heat("rank", r.matrix()) }

func scalePlot(r *Report) chart.Figure {
	ranks := chart.Axis{Label: "ranks", Text: func(n float64) string { return strconv.Itoa(int(n)) }}
	return chart.Lines(ranks,
		chart.Panel{Axis: chart.TimeAxis, Curves: curves(r.Results, byPattern, func(p measure.Result) chart.Point { return timeAt(p.Ranks, p) })},
		chart.Panel{Axis: chart.RateAxis, Curves: curves(r.Results, byPattern, func(p measure.Result) chart.Point { return chart.Point{X: p.Ranks, Y: p.Rate} })})
}

func tunePlot(r *Report) chart.Figure {
	copies := slices.DeleteFunc(slices.Clone(r.Results), func(p measure.Result) bool {
		return p.Name != measure.CachedPut && p.Name != measure.StreamedPut
	})
	return chart.Lines(chart.SizeAxis, chart.Panel{Axis: chart.BandwidthAxis, Curves: curves(copies, byName, bandwidth)})
}

func tcpPlot(r *Report) chart.Figure {
	return chart.Bars(each(r.Results, byName), chart.BarScale{Axis: chart.TimeAxis, Base: 1e3, Value: chart.Time}, chart.Group{Series: []chart.Series{
		{Name: "shmrma", Values: each(r.Results, nanoseconds)},
		{Name: "bare connection", Values: each(r.Results, func(p measure.Result) float64 { return p.Reference })},
	}})
}
