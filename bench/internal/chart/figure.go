// Package chart draws the plots of the benchmarks as SVG.
package chart

import (
	"bytes"
	"cmp"
	"image/color"
	"io"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const margin, headingHeight, legendRow, thumbnail = 12, 40, 15, 22

var (
	ink   = color.Gray{0x22}
	faint = color.Gray{0x66}
	rule  = draw.LineStyle{Color: color.Gray{0xe2}, Width: 0.5}

	// Okabe and Ito's colours, which the colour-blind can tell apart.
	colors = []color.RGBA{{0, 114, 178, 255}, {230, 159, 0, 255}, {0, 158, 115, 255}, {213, 94, 0, 255}, {204, 121, 167, 255}, {86, 180, 233, 255}, {0, 0, 0, 255}}
)

// A Figure is plots side by side, under one legend.
type Figure struct {
	plots         []*plot.Plot
	legend        []entry
	width, height vg.Length // of the plots together
	indent        vg.Length // left of the first plot, for it to write in
	err           error
}

type entry struct {
	name   string
	thumbs []plot.Thumbnailer
}

func style(size vg.Length, c color.Color) text.Style {
	return text.Style{Color: c, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}, Handler: plot.DefaultTextHandler}
}

// room is the width to keep for text, which a viewer may set in a wider font.
func room(s text.Style, words string) vg.Length { return 1.17 * s.Width(words) }

func newPlot(title, x, y string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, x, y
	p.Title.TextStyle.Font, p.Title.Padding = style(11, ink).Font, 4
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = style(10, ink).Font, style(9, ink).Font
		axis.Label.TextStyle.Color, axis.Tick.Label.Color = ink, ink
		axis.Color, axis.Tick.Color, axis.Tick.Length, axis.Label.Padding = faint, faint, 4, 4
	}
	return p
}

// WriteSVG writes the figure under a title and a caption.
func (f Figure) WriteSVG(w io.Writer, title, caption string) error {
	if f.err != nil {
		return f.err
	}
	heading, small := style(13, ink), style(9, faint)
	width := max(f.width, room(heading, title), room(small, caption))
	places, legendHeight := f.layOutLegend(width)
	height := headingHeight + legendHeight + f.height
	svg := vgsvg.New(width+2*margin, height+2*margin)
	page := draw.New(svg)
	page.SetColor(color.White) // pages may have a dark theme
	page.Fill(page.Path())
	body := draw.Crop(page, margin, -margin, margin, -margin)
	body.FillText(heading, vg.Point{X: body.Min.X, Y: body.Max.Y - 13}, title)
	body.FillText(small, vg.Point{X: body.Min.X, Y: body.Max.Y - 28}, caption)
	for i, e := range f.legend {
		corner := vg.Point{X: body.Min.X + places[i].X, Y: body.Max.Y - headingHeight - places[i].Y}
		for _, thumb := range e.thumbs {
			thumb.Thumbnail(&draw.Canvas{Canvas: svg, Rectangle: vg.Rectangle{Min: corner.Add(vg.Point{Y: 2}), Max: corner.Add(vg.Point{X: thumbnail - 4, Y: 9})}})
		}
		body.FillText(style(10, ink), corner.Add(vg.Point{X: thumbnail}), e.name)
	}
	area := draw.Crop(body, f.indent, f.width-width, 0, f.height-height)
	for i, c := range plot.Align([][]*plot.Plot{f.plots}, draw.Tiles{Rows: 1, Cols: len(f.plots), PadX: margin}, area)[0] {
		f.plots[i].Draw(c)
	}
	var out bytes.Buffer
	_, err := svg.WriteTo(&out)
	// Arial has the same widths, and is what most readers have.
	_, failed := w.Write(bytes.ReplaceAll(out.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,sans-serif")))
	return cmp.Or(err, failed)
}

// layOutLegend flows the entries into rows, and returns their offsets right and down.
func (f Figure) layOutLegend(width vg.Length) (places []vg.Point, height vg.Length) {
	next := vg.Point{X: width}
	for _, e := range f.legend {
		length := thumbnail + room(style(10, ink), e.name) + margin
		if next.X+length > width {
			next = vg.Point{Y: next.Y + legendRow}
		}
		places = append(places, next.Sub(vg.Point{Y: 8}))
		next.X += length
	}
	return places, next.Y
}
