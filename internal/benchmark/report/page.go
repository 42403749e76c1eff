package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/chart"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

//go:embed page.html
var pageSource string

// noisySpread is the median spread from which a page warns of its times.
const noisySpread = 0.5

// mostReasons bounds those that a section spells out, since each pair of a matrix may have its own.
const mostReasons = 5

// A Part is one section of a page.
type Part struct {
	Name, Command, Note string // Name is doctor, cells, matrix or scale
	Output              string // doctor's text, or a report as JSON; may be empty
	Problem             string // why the output is missing or cut short
}

// A section is a part as the template shows it.
type section struct {
	Part
	Checks            []checks
	Ranks, Headline   string
	Warnings, Reasons []string
	Plots             []template.HTML
	Table             *figures
	Raw               string
}

// figures are a table, whose first column names the rows.
type figures struct {
	Heading []string
	Rows    [][]entry
}

type entry struct{ Text, Detail string }

// WritePage writes one HTML file that needs no other. The parts are doctor, cells, matrix and scale.
func WritePage(w io.Writer, host string, facts Facts, parts []Part) error {
	page, err := template.New("page").Funcs(template.FuncMap{"split": strings.SplitAfter}).Parse(pageSource)
	if err != nil {
		return err
	}
	sections := each(parts, layOut)
	return page.Execute(w, map[string]any{
		"Host": host, "Facts": facts, "Sections": sections,
		"Incomplete": slices.ContainsFunc(sections, func(s section) bool { return s.Problem != "" }),
	})
}

func layOut(p Part) section {
	s := section{Part: p}
	if p.Name == "doctor" {
		s.Checks, s.Raw = readChecks(p.Output), p.Output
		return s
	}
	if p.Output == "" {
		return s
	}
	r, err := readJSON(p.Output)
	if err != nil {
		s.Problem, s.Raw = strings.TrimSpace(fmt.Sprintf("%s\nits output is unreadable: %v", p.Problem, err)), p.Output
		return s
	}
	s.Ranks, s.Raw = r.Machine.Get("ranks"), compactJSON(p.Output)
	if len(r.Results) == 0 {
		return s
	}
	if strings.Contains(s.Ranks, "not bound") {
		s.Warnings = append(s.Warnings, "The ranks had no cores of their own, so these times say little about the machine.")
	}
	if typical := median(each(r.Results, spread)); typical >= noisySpread {
		s.Warnings = append(s.Warnings, fmt.Sprintf("The machine was noisy: the median spread is %.0f%%.", 100*typical))
	}
	reasons, having := groups(r.Results, func(result measure.Result) string { return result.Reason })
	for _, reason := range reasons {
		if reason != "" && len(s.Reasons) < mostReasons {
			s.Reasons = append(s.Reasons, fmt.Sprintf("Why %s: %s", having[reason][0].Route, reason))
		}
	}
	map[string]func(*Report){"cells": s.showCells, "matrix": s.showMatrix, "scale": s.showScale}[p.Name](r)
	return s
}

func spread(r measure.Result) float64 { return (r.Max - r.Min) / r.Nanoseconds }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (s *section) plot(f chart.Figure) {
	s.Plots = append(s.Plots, template.HTML(f.Narrow().Element())) // whose text is escaped already
}

// cross has a row and a column for each value of their keys.
func cross(results []measure.Result, corner string, row, column func(measure.Result) string) *figures {
	rows, members := groups(results, row)
	columns, _ := groups(results, column)
	return &figures{append([]string{corner}, columns...), each(rows, func(name string) []entry {
		return append([]entry{{Text: name}}, each(columns, func(key string) entry {
			r, timed := find(members[name], column, key)
			if !timed {
				return entry{Text: "-"}
			}
			return entry{chart.Time(r.Nanoseconds), strings.TrimSpace(fmt.Sprintf("%.0f%% %s", 100*spread(r), r.Route))}
		})...)
	})}
}

func (s *section) showCells(r *Report) {
	names, all := cellSeries(r.Results)
	scale := chart.BarScale{Axis: chart.TimeAxis, Base: 1, Value: chart.Time, Also: all}
	for _, series := range all {
		s.plot(chart.Bars(names, scale, chart.Group{Series: []chart.Series{series}}))
	}
	flavors, cells := groups(r.Results, byFlavor)
	var puts []string
	for _, flavor := range flavors {
		if put, timed := find(cells[flavor], byName, "put_8B"); timed {
			puts = append(puts, fmt.Sprintf("%s on %s windows (%s)", chart.Time(put.Nanoseconds), flavor, put.Route))
		}
	}
	if puts != nil {
		s.Headline = "An 8-byte put and flush takes " + strings.Join(puts, ", ") + "."
	}
	s.Table = cross(r.Results, "cell", byName, byFlavor)
}

func (s *section) showMatrix(r *Report) {
	s.plot(matrixPlot(r))
	times := each(r.Results, nanoseconds)
	s.Headline = fmt.Sprintf("From rank to rank takes %s in the median, by %s.", chart.Time(median(times)), routesOf(r.Results))
	distances, pairs := groups(r.Results, func(pair measure.Result) string {
		switch from, to := r.Places[pair.From], r.Places[pair.To]; {
		case from.Host != to.Host:
			return "across hosts"
		case from.NUMA < 0 || to.NUMA < 0:
			return "within a host"
		case from.NUMA != to.NUMA:
			return "across NUMA nodes"
		}
		return "within a NUMA node"
	})
	s.Table = &figures{[]string{"pairs", "count", "fastest", "median", "slowest"}, each(distances, func(distance string) []entry {
		times := each(pairs[distance], nanoseconds)
		return []entry{
			{distance, routesOf(pairs[distance])}, {Text: strconv.Itoa(len(times))},
			{Text: chart.Time(slices.Min(times))}, {Text: chart.Time(median(times))}, {Text: chart.Time(slices.Max(times))},
		}
	})}
}

func (s *section) showScale(r *Report) {
	for _, panel := range scalePanels(r.Results) {
		s.plot(chart.Lines(ranksAxis, panel))
	}
	_, operations := groups(r.Results, byName)
	if fences := operations["fence"]; fences != nil {
		most := fences[len(fences)-1]
		s.Headline = fmt.Sprintf("A put and a fence on %d ranks take %s (%s).", most.Ranks, chart.Time(most.Nanoseconds), most.Route)
	}
	s.Table = cross(r.Results, "ranks", func(p measure.Result) string { return strconv.Itoa(p.Ranks) }, byName)
}
