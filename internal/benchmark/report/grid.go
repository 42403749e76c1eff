package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Grid is rows of text in aligned columns.
type Grid struct {
	Left   int   // this many columns are aligned left, and the rest right
	Gap    int   // spaces between columns
	Widths []int // the least of each column
	rows   [][]string
}

// Row adds a row.
func (g *Grid) Row(fields ...string) { g.rows = append(g.rows, fields) }

// Print writes the rows that have been added since its last call. No column gets narrower.
func (g *Grid) Print(w io.Writer) {
	widths := slices.Clone(g.Widths)
	for _, row := range g.rows {
		for i, field := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(field))
		}
	}
	for _, row := range g.rows {
		fields := make([]string, len(row))
		for i, field := range row {
			if width := widths[i]; i < g.Left {
				fields[i] = fmt.Sprintf("%-*s", width, field)
			} else {
				fields[i] = fmt.Sprintf("%*s", width, field)
			}
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(fields, strings.Repeat(" ", g.Gap)), " "))
	}
	g.Widths, g.rows = widths, nil
}
