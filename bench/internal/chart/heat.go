package chart

import (
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/palette/moreland"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const shades, mostWithValues = 6, 16

// Heat draws a square matrix of times. Zeros stay blank.
func Heat(label string, times [][]float64) Figure {
	h := heat{times: times, low: math.Inf(1)}
	indices := make([]int, len(times))
	for i, row := range times {
		indices[i] = i
		for _, t := range row {
			if t > 0 {
				h.low, h.high = min(h.low, t), max(h.high, t)
			}
		}
	}
	p := newPlot("", label, label)
	p.Add(h)
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Min, axis.Max = -0.5, float64(len(times))-0.5
		axis.Tick.Marker = someOf(indices, mostWithValues, func(i float64) string { return strconv.Itoa(int(i)) })
	}
	p.Y.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}
	f := Figure{plots: []*plot.Plot{p}, width: 520, height: 520}
	for i := 0; i < shades && (i == 0 || h.high > h.low); i++ {
		t := h.low * math.Pow(h.high/h.low, float64(i)/(shades-1))
		f.legend = append(f.legend, entry{Time(t), []plot.Thumbnailer{bars{color: h.shade(t)}}})
	}
	return f
}

type heat struct {
	times     [][]float64
	low, high float64
}

// ramp runs from blue to red, and is light enough for black text.
var ramp = moreland.SmoothBlueRed().Palette(256).Colors()[32:224]

// shade is logarithmic, so that one slow pair does not flatten the rest.
func (h heat) shade(t float64) color.Color {
	if h.high == h.low {
		return ramp[0]
	}
	return ramp[int(math.Round(float64(len(ramp)-1)*math.Log(t/h.low)/math.Log(h.high/h.low)))]
}

func (h heat) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	at := func(column, row float64) vg.Point { return vg.Point{X: x(column), Y: y(row)} }
	label := style(8, color.Black)
	label.XAlign, label.YAlign = text.XCenter, text.YCenter
	for i, times := range h.times {
		for j, t := range times {
			if t == 0 {
				continue
			}
			row, column := float64(i), float64(j)
			fill(c, h.shade(t), vg.Rectangle{Min: at(column-0.5, row-0.5), Max: at(column+0.5, row+0.5)})
			if len(h.times) <= mostWithValues {
				c.FillText(label, at(column, row), strconv.FormatFloat(t, 'f', 0, 64))
			}
		}
	}
}
