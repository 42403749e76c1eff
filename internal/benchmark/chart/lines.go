package chart

import (
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg/draw"
)

// A Point has a range if High is not zero. All its values are above zero.
type Point struct {
	X            int
	Y, Low, High float64
}

// A Curve is points by ascending X.
type Curve struct {
	Name   string
	Points []Point
}

// A Panel is curves over one vertical axis.
type Panel struct {
	Axis
	Curves []Curve
}

var glyphs = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}, draw.CrossGlyph{}}

// Lines draws panels whose curves have the same names.
func Lines(x Axis, panels ...Panel) Figure {
	if len(panels[0].Curves) == 0 {
		return empty
	}
	f := Figure{width: 760, height: 280}
	banded := false
	for _, panel := range panels {
		p := newPlot(panel.Label, x.Label, "")
		p.Add(&plotter.Grid{Vertical: rule, Horizontal: rule})
		f.plots, f.legend = append(f.plots, p), nil
		var xs []int
		low, high := math.Inf(1), 0.0
		for i, curve := range panel.Curves {
			var centre, bottom, top plotter.XYs
			for _, point := range curve.Points {
				banded = banded || point.High > 0
				if point.High == 0 {
					point.Low, point.High = point.Y, point.Y
				}
				at := float64(point.X)
				centre, bottom, top = append(centre, plotter.XY{X: at, Y: point.Y}), append(bottom, plotter.XY{X: at, Y: point.Low}), append(top, plotter.XY{X: at, Y: point.High})
				xs, low, high = append(xs, point.X), min(low, point.Low), max(high, point.High)
			}
			slices.Reverse(top)
			c := colors[i%len(colors)]
			band := &plotter.Polygon{XYs: []plotter.XYs{append(bottom, top...)}, Color: translucent(c)}
			line := &plotter.Line{XYs: centre, LineStyle: draw.LineStyle{Color: c, Width: 1.25, Dashes: plotutil.Dashes(i / len(colors))}}
			marks := &plotter.Scatter{XYs: centre, GlyphStyle: draw.GlyphStyle{Color: c, Radius: 2.25, Shape: glyphs[i%len(glyphs)]}}
			p.Add(band, line, marks)
			f.legend = append(f.legend, entry{curve.Name, []plot.Thumbnailer{line, marks}})
		}
		slices.Sort(xs)
		p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, ticksAt(slices.Compact(xs), x.Text)
		p.X.Min, p.X.Max = p.X.Min/1.1, p.X.Max*1.1
		logarithmic(&p.Y, low, high, panel.Text)
	}
	if banded {
		f.legend = append(f.legend, entry{"band: fastest to slowest batch", []plot.Thumbnailer{swatch{color.Gray{0xd8}}}})
	}
	return f
}

func translucent(c color.RGBA) color.Color { return color.NRGBA{c.R, c.G, c.B, 40} }
