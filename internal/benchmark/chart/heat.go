package chart

import (
	"image"
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/palette/moreland"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	shades, mostLabels = 4, 16
	// leastContrast is the least ratio between the ends of the ramp, so that noise does not look like structure.
	leastContrast = 2
	// A square that is narrower has no room for its value.
	leastSquare = 17
	// leastPixels keeps the squares sharp in a viewer that smooths images.
	leastPixels = 1500
)

// A Side is a row of a matrix, and the column of the same index. A line parts neighbours in different groups.
type Side struct{ Name, Group string }

// Heat draws a square matrix of times. Zeros stay blank.
func Heat(label string, sides []Side, times [][]float64) Figure {
	h := heat{sides: sides, times: times, low: math.Inf(1)}
	for _, row := range times {
		for _, t := range row {
			if t > 0 {
				h.low, h.high = min(h.low, t), max(h.high, t)
			}
		}
	}
	if h.high == 0 {
		return empty
	}
	h.high = max(h.high, leastContrast*h.low)
	var ticks plot.ConstantTicks
	for i := 0; i < len(sides); i += (len(sides) + mostLabels - 1) / mostLabels {
		ticks = append(ticks, plot.Tick{Value: float64(i), Label: sides[i].Name})
	}
	p := newPlot("", label, label)
	p.Add(h)
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Min, axis.Max, axis.Tick.Marker = -0.5, float64(len(sides))-0.5, ticks
	}
	p.Y.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}
	edge := min(520, 70+40*vg.Length(len(sides)))
	f := Figure{plots: []*plot.Plot{p}, width: edge, height: edge, square: true}
	for i := range shades {
		t := h.low * math.Pow(h.high/h.low, float64(i)/(shades-1))
		f.legend = append(f.legend, entry{Time(t), []plot.Thumbnailer{swatch{ramp[h.shade(t)]}}})
	}
	return f
}

type heat struct {
	sides     []Side
	times     [][]float64
	low, high float64
}

// ramp runs from blue to red, and is light enough for black text.
var ramp = moreland.SmoothBlueRed().Palette(256).Colors()[32:224]

// shade is an index of the ramp. It is logarithmic, so that one slow pair does not flatten the rest.
func (h heat) shade(t float64) int {
	return int(math.Round(float64(len(ramp)-1) * math.Log(t/h.low) / math.Log(h.high/h.low)))
}

func (h heat) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	at := func(column, row float64) vg.Point { return vg.Point{X: x(column), Y: y(row)} }
	first, last := -0.5, float64(len(h.sides))-0.5
	if x(1)-x(0) >= leastSquare {
		h.drawSquares(c, at)
	} else {
		c.DrawImage(vg.Rectangle{Min: at(first, last), Max: at(last, first)}, h.image())
	}
	for i := 1; i < len(h.sides); i++ {
		if edge := float64(i) - 0.5; h.sides[i].Group != h.sides[i-1].Group {
			c.StrokeLines(draw.LineStyle{Color: ink, Width: 0.6}, []vg.Point{at(edge, first), at(edge, last)}, []vg.Point{at(first, edge), at(last, edge)})
		}
	}
}

func (h heat) drawSquares(c draw.Canvas, at func(column, row float64) vg.Point) {
	label := style(8, color.Black)
	label.XAlign, label.YAlign = text.XCenter, text.YCenter
	for i, times := range h.times {
		for j, t := range times {
			if t == 0 {
				continue
			}
			row, column := float64(i), float64(j)
			square := vg.Rectangle{Min: at(column-0.5, row-0.5), Max: at(column+0.5, row+0.5)}
			fill(c, ramp[h.shade(t)], square)
			if value := strconv.FormatFloat(t, 'f', 0, 64); label.Width(value) < square.Size().X {
				c.FillText(label, at(column, row), value)
			}
		}
	}
}

// image is far smaller than a shape for each square: 256 cores have 65,000.
func (h heat) image() image.Image {
	pixels := leastPixels/len(h.sides) + 1
	edge := pixels * len(h.sides)
	picture := image.NewPaletted(image.Rect(0, 0, edge, edge), append(color.Palette{color.White}, ramp...))
	for row, times := range h.times {
		for column, t := range times {
			if t == 0 {
				continue
			}
			shade := uint8(1 + h.shade(t))
			for i := range pixels * pixels {
				picture.SetColorIndex(column*pixels+i%pixels, row*pixels+i/pixels, shade)
			}
		}
	}
	return picture
}
