// Package chart draws the plots of the benchmarks as SVG.
package chart

import (
	"image/color"
	"io"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Lengths are in points.
const (
	margin, legendRow, thumbnail = 12, 15, 22
	narrowWidth, leastWidth      = 320, 420
)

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
	square        bool
	notes         []string
}

// empty stands for a figure without a value.
var empty = Figure{notes: []string{"Nothing was measured that could be plotted."}}

type entry struct {
	name   string
	thumbs []plot.Thumbnailer
}

func style(size vg.Length, c color.Color) text.Style {
	return text.Style{Color: c, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}, Handler: plot.DefaultTextHandler}
}

// room is the width to keep for text, which a viewer may set in a wider font.
func room(s text.Style, words string) vg.Length { return 1.1 * s.Width(words) }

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

// Noting adds a line of small print above the legend.
func (f Figure) Noting(note string) Figure {
	f.notes = append(slices.Clip(f.notes), note)
	return f
}

// Narrow makes the figure fit a phone, or half of a printed page.
func (f Figure) Narrow() Figure {
	if f.square {
		f.height = min(f.height, narrowWidth)
	}
	f.width = narrowWidth
	return f
}

// WriteSVG writes the figure as a file, under a title and a caption.
func (f Figure) WriteSVG(w io.Writer, title, caption string) error {
	f.width = max(f.width, leastWidth)
	_, err := io.WriteString(w, f.draw(title, caption))
	return err
}

// Element returns the figure as an element for HTML. Its text is escaped, and it has no ids.
func (f Figure) Element() string {
	file := f.draw("", "")
	return file[strings.Index(file, "<svg"):]
}

// A line of the heading.
type line struct {
	text.Style
	words string
	down  vg.Length // from the top to its base
}

func (f Figure) layOutHeading(title, caption string) (lines []line, height vg.Length) {
	add := func(s text.Style, paragraph string) {
		for _, words := range wrap(s, paragraph, f.width) {
			lines = append(lines, line{s, words, height + s.Font.Size})
			height += s.Font.Size * 1.4
		}
	}
	add(style(13, ink), title)
	for _, paragraph := range append([]string{caption}, f.notes...) {
		add(style(9, faint), paragraph)
	}
	return lines, height + 6
}

func wrap(s text.Style, paragraph string, width vg.Length) (lines []string) {
	for _, word := range strings.Fields(paragraph) {
		if last := len(lines) - 1; last >= 0 && room(s, lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func (f Figure) draw(title, caption string) string {
	heading, headingHeight := f.layOutHeading(title, caption)
	places, legendHeight := f.layOutLegend(f.width)
	above := headingHeight + legendHeight
	svg := vgsvg.New(f.width+2*margin, above+f.height+2*margin)
	page := draw.New(svg)
	page.SetColor(color.White) // pages may have a dark theme
	page.Fill(page.Path())
	body := draw.Crop(page, margin, -margin, margin, -margin)
	for _, l := range heading {
		body.FillText(l.Style, vg.Point{X: body.Min.X, Y: body.Max.Y - l.down}, l.words)
	}
	for i, e := range f.legend {
		corner := vg.Point{X: body.Min.X + places[i].X, Y: body.Max.Y - headingHeight - places[i].Y}
		for _, thumb := range e.thumbs {
			thumb.Thumbnail(&draw.Canvas{Canvas: svg, Rectangle: vg.Rectangle{Min: corner.Add(vg.Point{Y: 2}), Max: corner.Add(vg.Point{X: thumbnail - 4, Y: 9})}})
		}
		body.FillText(style(10, ink), corner.Add(vg.Point{X: thumbnail}), e.name)
	}
	f.drawPlots(draw.Crop(body, f.indent, 0, 0, -above))
	var out strings.Builder
	_, _ = svg.WriteTo(&out) // a Builder does not fail
	// Arial has the same widths, and is what most readers have. Package vgsvg calls its PNG a JPEG.
	return strings.NewReplacer(`"font-family:Liberation Sans`, `"font-family:Liberation Sans,Arial,sans-serif`,
		`"data:image/jpg`, `"data:image/png`).Replace(out.String())
}

func (f Figure) drawPlots(area draw.Canvas) {
	if f.plots == nil {
		return
	}
	if f.square {
		area.Max.X = area.Min.X + f.height
	}
	for i, c := range plot.Align([][]*plot.Plot{f.plots}, draw.Tiles{Rows: 1, Cols: len(f.plots), PadX: margin}, area)[0] {
		p := *f.plots[i] // the figure may be drawn again, at another width
		data := p.DataCanvas(c)
		thinLabels(&p.X, data.Size().X)
		p.Draw(c)
	}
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
	return places, next.Y + 3
}
