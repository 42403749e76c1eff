package comparison

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/shmrma/shmrma/internal/benchmark/report"
)

// A writer prints results in one format, each as early as that allows.
type writer struct {
	*results
	out *stickyWriter

	head    func()
	sampled func(key)
	tail    func() error

	warned int // so many warnings have been printed
}

// A stickyWriter keeps its first error for the end of the run.
type stickyWriter struct {
	io.Writer
	err error
}

func (w *stickyWriter) Write(text []byte) (int, error) {
	n, err := w.Writer.Write(text)
	w.err = cmp.Or(w.err, err)
	return n, err
}

func newWriter(format report.Format, out io.Writer, r *results) *writer {
	w := &writer{results: r, out: &stickyWriter{Writer: out}, head: func() {}, sampled: func(key) {}}
	switch format {
	case report.Table:
		t := &table{writer: w}
		w.head, w.sampled, w.tail = t.printHead, t.printSettled, t.printRest
	case report.CSV:
		w.head, w.sampled, w.tail = w.csvHead, w.csvSettled, w.csvRest
	case report.Go:
		w.head, w.sampled, w.tail = w.goHead, w.goSample, w.printEnding
	case report.JSON:
		w.tail = w.writeJSON
	case report.SVG:
		w.tail = func() error { return r.writeSVG(w.out) }
	}
	return w
}

func (w *writer) end() error { return cmp.Or(w.tail(), w.out.err) }

func (w *writer) printWarnings() {
	for ; w.warned < len(w.warnings); w.warned++ {
		fmt.Fprintln(w.out, "# warning:", w.warnings[w.warned])
	}
}

func (w *writer) printEnding() error {
	w.printWarnings()
	if w.interrupted {
		fmt.Fprint(w.out, report.Interrupted.Comment())
	}
	return nil
}

// A record is one runner's result on one cell, as programs read it.
type record struct {
	Subject     subject   `json:"subject"`
	Library     string    `json:"library"`
	Flavor      string    `json:"flavor"`
	Cell        string    `json:"cell"`
	Route       string    `json:"route"`
	Nanoseconds float64   `json:"nanoseconds,omitzero"`
	Min         float64   `json:"min_nanoseconds,omitzero"`
	Max         float64   `json:"max_nanoseconds,omitzero"`
	Rounds      []float64 `json:"rounds"`
	SpeedUp     float64   `json:"speed_up,omitzero"`
	Failure     string    `json:"failure,omitzero"`
}

func (r *results) record(k key) (rec record, tried bool) {
	o, tried := r.outcomes[k]
	rec = record{
		Subject: k.subject, Library: k.library, Flavor: string(k.flavor), Cell: k.cell, Route: o.route,
		Nanoseconds: math.Round(o.median()*100) / 100, Rounds: append([]float64{}, o.samples...),
	}
	rec.SpeedUp, _ = strconv.ParseFloat(fmt.Sprintf("%.4g", r.speedUp(k)), 64) // it is a number
	if len(o.samples) > 0 {
		rec.Min, rec.Max = slices.Min(o.samples), slices.Max(o.samples)
	}
	if o.failure != nil {
		rec.Failure = o.failure.Error()
	}
	return rec, tried
}

func (w *writer) writeJSON() error {
	records := []record{}
	for _, k := range w.order {
		if rec, tried := w.record(k); tried {
			records = append(records, rec)
		}
	}
	encoder := json.NewEncoder(w.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		report.Heading[*place]
		Results     []record `json:"results"`
		Warnings    []string `json:"warnings,omitempty"`
		Interrupted bool     `json:"interrupted,omitzero"`
	}{report.NewHeading("compare", w.facts, w.places), records, w.warnings, w.interrupted})
}

func (w *writer) csvRow(fields ...string) {
	_ = csv.NewWriter(w.out).WriteAll([][]string{fields}) // out keeps the error
}

func (w *writer) csvHead() {
	fmt.Fprint(w.out, w.facts.Comment())
	w.printWarnings()
	w.csvRow(slices.Concat(header, []string{"min_nanoseconds", "max_nanoseconds", "rounds", "route", "speed_up", "failure"})...)
}

func (w *writer) csvRecord(k key) {
	number := func(value float64) string {
		if value == 0 {
			return ""
		}
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	if r, tried := w.record(k); tried {
		w.csvRow(string(r.Subject), r.Library, r.Flavor, r.Cell, number(r.Nanoseconds), number(r.Min), number(r.Max),
			strconv.Itoa(len(r.Rounds)), r.Route, number(r.SpeedUp), r.Failure)
	}
}

// csvSettled waits for the whole row, since a speed-up needs the library's last round too.
func (w *writer) csvSettled(k key) {
	if w.rowSettled(k) {
		for _, who := range w.runners {
			w.csvRecord(key{who, k.flavor, k.cell})
		}
	}
}

func (w *writer) csvRest() error {
	for _, k := range w.order {
		if !w.rowSettled(k) {
			w.csvRecord(k)
		}
	}
	return w.printEnding()
}

func (w *writer) goHead() {
	fmt.Fprint(w.out, w.facts.GoConfiguration("mpi"))
	w.printWarnings()
}

// goSample prints each round as one sample. The route is no part of the name, or benchstat could not pair the subjects.
func (w *writer) goSample(k key) {
	o, name := w.outcomes[k], fmt.Sprintf("Compare/flavor=%s/cell=%s/subject=%s", k.flavor, k.cell, k.subject)
	if o.failure != nil {
		fmt.Fprintf(w.out, "# %s failed: %v\n", name, o.failure)
		return
	}
	if o.route != "" {
		fmt.Fprintf(w.out, "# %s: route %s\n", name, o.route)
	}
	fmt.Fprintf(w.out, "Benchmark%s 1 %.1f ns/op\n", name, o.samples[len(o.samples)-1])
}
