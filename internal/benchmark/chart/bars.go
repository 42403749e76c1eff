package chart

import (
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const barThickness, rowGap, barsWidth = 9, 5, 760

// A Series has a value for each row, or zero where it has none.
type Series struct {
	Name   string
	Values []float64
	Notes  []string // if any, one to follow each value
}

// A Group is one panel of bars.
type Group struct {
	Title  string
	Series []Series
}

// A BarScale is the axis of bars.
type BarScale struct {
	Axis
	Base  float64              // where the bars start
	Limit float64              // where they are cut off; zero for nowhere
	Value func(float64) string // the text beside a bar
	Also  []Series             // of other figures, which are to have the same scale
}

// Bars draws horizontal bars, each with its value. The groups have series of the same names.
func Bars(rows []string, scale BarScale, groups ...Group) Figure {
	low, high, labelWidth := scale.Base, scale.Base, vg.Length(0)
	for _, group := range groups {
		for _, series := range slices.Concat(group.Series, scale.Also) {
			for row, value := range series.Values {
				if value > 0 {
					low, high = min(low, value), max(high, value)
					labelWidth = max(labelWidth, room(valueStyle, scale.label(series, row)))
				}
			}
		}
	}
	if labelWidth == 0 {
		return empty
	}
	if scale.Limit > 0 {
		high = min(high, scale.Limit)
	}
	count := len(groups[0].Series)
	f := Figure{width: barsWidth, height: vg.Length(len(rows)*(count*barThickness+rowGap) + 70)}
	for _, group := range groups {
		p := newPlot(group.Title, scale.Label, "")
		p.Add(&plotter.Grid{Vertical: rule})
		logarithmic(&p.X, scale.Base, high, scale.Text)
		p.X.Min = low
		p.HideY()
		p.Y.Min, p.Y.Max, f.legend = 0.5-float64(len(rows)), 0.5, nil
		if len(f.plots) == 0 {
			for _, name := range rows {
				f.indent = max(f.indent, room(style(9, ink), name))
			}
			p.Add(rowNames(rows))
		}
		for i, series := range group.Series {
			b := bars{series, scale, colors[i%len(colors)], vg.Length(float64(count)/2-float64(i)) * barThickness, labelWidth}
			p.Add(b)
			f.legend = append(f.legend, entry{series.Name, []plot.Thumbnailer{swatch{b.color}}})
		}
		f.plots = append(f.plots, p)
	}
	return f
}

// rowNames are aligned with the margin of the page.
type rowNames []string

func (names rowNames) Plot(c draw.Canvas, p *plot.Plot) {
	_, y := p.Transforms(&c)
	for row, name := range names {
		c.FillText(style(9, ink), vg.Point{X: margin, Y: y(float64(-row)) - 4}, name)
	}
}

// bars can start anywhere on a logarithmic axis, which those of package plotter cannot.
type bars struct {
	Series
	scale      BarScale
	color      color.Color
	top        vg.Length // above the middle of a row
	labelWidth vg.Length
}

func (b bars) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	base := x(b.scale.Base)
	for row, value := range b.Values {
		if value == 0 {
			continue
		}
		top, end := y(float64(-row))+b.top, x(math.Min(value, p.X.Max))
		fill(c, b.color, vg.Rectangle{Min: vg.Point{X: base, Y: top - barThickness + 1}, Max: vg.Point{X: end, Y: top}})
		c.FillText(valueStyle, vg.Point{X: max(base, end) + 2, Y: top - barThickness}, b.scale.label(b.Series, row))
	}
	c.StrokeLine2(draw.LineStyle{Color: faint, Width: 0.5}, base, c.Min.Y, base, c.Max.Y)
}

var valueStyle = style(8, ink)

func (scale BarScale) label(s Series, row int) string {
	if s.Notes == nil {
		return scale.Value(s.Values[row])
	}
	return noted(scale.Value(s.Values[row]), s.Notes[row])
}

func noted(value, note string) string {
	if note == "" {
		return value
	}
	return value + ", " + note
}

// GlyphBoxes keeps room for the labels.
func (b bars) GlyphBoxes(*plot.Plot) []plot.GlyphBox {
	return []plot.GlyphBox{{X: 1, Y: 0.5, Rectangle: vg.Rectangle{Max: vg.Point{X: b.labelWidth, Y: 1}}}}
}

// A swatch shows a colour in a legend.
type swatch struct{ color.Color }

func (s swatch) Thumbnail(c *draw.Canvas) { fill(*c, s.Color, c.Rectangle) }

func fill(c draw.Canvas, with color.Color, r vg.Rectangle) {
	c.SetColor(with)
	c.Fill(r.Path())
}
