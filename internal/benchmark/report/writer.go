package report

import (
	"bytes"
	"fmt"
	"io"
)

// A Writer writes a report while it grows. Each of its calls writes once at most, so that no launcher splits a row.
type Writer struct {
	*Report
	out, notes io.Writer
	encoding   encoding
	text       bytes.Buffer
	grid       Grid // of the table that is under way
	begun      bool
	written    int // results
	cells      int // lines in a table of them
}

// An encoding adds the parts of a format to a Writer's text. A row is given by its index in the results.
type encoding struct {
	head func(*Writer) error
	row  func(*Writer, int) error
	tail func(*Writer) error
}

// NewWriter returns a writer to out. What a format has no place for goes to notes.
func NewWriter(r *Report, format Format, out, notes io.Writer) *Writer {
	e := map[Format]encoding{Table: tableEncoding, CSV: csvEncoding, JSON: jsonEncoding, Go: goEncoding, SVG: svgEncoding}[format]
	if format == CSV && r.bareCSV != nil {
		e = bareCSVEncoding
	}
	return &Writer{Report: r, out: out, notes: notes, encoding: e}
}

// Flush writes the results that have been added since its last call.
func (w *Writer) Flush() error {
	if err := w.encodeRows(); err != nil {
		return err
	}
	return w.send()
}

// Close writes the rest of the report.
func (w *Writer) Close() error {
	if err := w.encodeRows(); err != nil {
		return err
	}
	if err := w.encoding.tail(w); err != nil {
		return err
	}
	return w.send()
}

func (w *Writer) encodeRows() (err error) {
	if !w.begun {
		w.begun, err = true, w.encoding.head(w)
	}
	for ; err == nil && w.written < len(w.Results); w.written++ {
		err = w.encoding.row(w, w.written)
	}
	return err
}

func (w *Writer) send() error {
	_, err := w.text.WriteTo(w.out)
	return err
}

func (w *Writer) printf(format string, values ...any) { fmt.Fprintf(&w.text, format, values...) }
