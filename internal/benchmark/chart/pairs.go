package chart

import (
	"fmt"
	"image/color"
	"math"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const pairsWidth, pairHeight, pairBar, verdictWidth = 600, 34, 12, 90

var rival = color.Gray{0xa8}

// A Pair is two times of one operation, each with a note.
type Pair struct {
	Name               string
	Ours, Theirs       float64
	OurNote, TheirNote string
}

// Pairs draws the two times of each pair as bars to a linear scale of their own, and their ratio.
func Pairs(ours, theirs string, rows []Pair) Figure {
	if len(rows) == 0 {
		return empty
	}
	p := newPlot("", "", "")
	p.HideAxes()
	p.X.Padding, p.Y.Padding = 0, 0
	p.Add(pairs(rows))
	return Figure{
		plots: []*plot.Plot{p}, width: pairsWidth, height: vg.Length(len(rows))*pairHeight + 4,
		legend: []entry{{ours, []plot.Thumbnailer{swatch{colors[0]}}}, {theirs, []plot.Thumbnailer{swatch{rival}}}},
	}
}

type pairs []Pair

func (rows pairs) Plot(c draw.Canvas, _ *plot.Plot) {
	name, value, verdict := style(11, ink), style(9.5, ink), style(13, ink)
	name.YAlign, verdict.YAlign, verdict.XAlign = text.YCenter, text.YCenter, text.XRight
	label := func(time float64, note string) string { return noted(Time(time), note) }
	var names, labels vg.Length
	for _, row := range rows {
		names = max(names, room(name, row.Name))
		labels = max(labels, room(value, label(row.Ours, row.OurNote)), room(value, label(row.Theirs, row.TheirNote)))
	}
	start := margin + names
	longest := max(pairBar, c.Max.X-verdictWidth-labels-start)
	for i, row := range rows {
		middle := c.Max.Y - (vg.Length(i)+0.5)*pairHeight - 4
		bar := func(bottom vg.Length, with color.Color, time float64, note string) {
			end := start + max(1, longest*vg.Length(time/max(row.Ours, row.Theirs)))
			fill(c, with, vg.Rectangle{Min: vg.Point{X: start, Y: bottom}, Max: vg.Point{X: end, Y: bottom + pairBar - 1}})
			c.FillText(value, vg.Point{X: end + 4, Y: bottom + 1.2}, label(time, note))
		}
		c.StrokeLine2(rule, margin, middle+pairHeight/2, c.Max.X, middle+pairHeight/2)
		c.FillText(name, vg.Point{X: margin, Y: middle + 1}, row.Name)
		bar(middle+0.5, colors[0], row.Ours, row.OurNote)
		bar(middle-pairBar, rival, row.Theirs, row.TheirNote)
		var words string
		words, verdict.Color = row.verdict()
		c.FillText(verdict, vg.Point{X: c.Max.X, Y: middle + 1}, words)
	}
}

func (p Pair) verdict() (string, color.Color) {
	switch ratio := p.Theirs / p.Ours; {
	case ratio >= 1.05:
		return Factor(ratio) + " faster", colors[0]
	case 1/ratio >= 1.05:
		return Factor(1/ratio) + " slower", colors[3]
	}
	return "level", faint
}

// Factor writes a ratio with two digits or more.
func Factor(times float64) string {
	switch {
	case times < 0.995:
		return fmt.Sprintf("%.2f×", times)
	case times < 9.95:
		return humanize.FtoaWithDigits(math.Round(times*10)/10, 1) + "×"
	}
	return humanize.Comma(int64(math.Round(times))) + "×"
}
