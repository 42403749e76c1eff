// Package report writes the results of a run for people and for programs.
package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"

	"github.com/shmrma/shmrma/bench/internal/measure"
)

// A Format is a way of writing a report.
type Format string

// The formats.
const (
	Table Format = "table"
	CSV   Format = "csv"
	JSON  Format = "json"
	Go    Format = "go"
	SVG   Format = "svg"
)

// Formats lists all formats.
var Formats = []Format{Table, CSV, JSON, Go, SVG}

// A Report is the outcome of one run.
type Report struct {
	*View
	Machine Facts
	Places  []measure.Place
	Results []measure.Result
	Advice  []measure.Advice
}

// Write writes the report in one call of w, so that no launcher splits it.
func (r *Report) Write(w io.Writer, format Format) error {
	write := map[Format]func(*Report, *bytes.Buffer) error{
		Table: (*Report).writeTable, CSV: (*Report).writeCSV, JSON: (*Report).writeJSON, Go: (*Report).writeGo,
		SVG: func(r *Report, b *bytes.Buffer) error { return r.plot(r).WriteSVG(b, r.title, r.Machine.Caption()) },
	}[format]
	var text bytes.Buffer
	if err := write(r, &text); err != nil {
		return err
	}
	_, err := text.WriteTo(w)
	return err
}

// facts adds to the machine where the measured ranks ran.
func (r *Report) facts() Facts {
	places := r.Places
	if r.paired {
		places = []measure.Place{places[0], places[len(places)-1]}
	}
	var hosts []string
	bound := true
	for _, p := range places {
		if !slices.Contains(hosts, p.Host) {
			hosts = append(hosts, p.Host)
		}
		bound = bound && !slices.ContainsFunc(places, func(q measure.Place) bool { return q.Rank != p.Rank && q.Host == p.Host && q.CPU == p.CPU })
	}
	ranks := fmt.Sprintf("%d on %s", len(r.Places), strings.Join(hosts, ", "))
	if len(places) < len(r.Places) {
		ranks += fmt.Sprintf("; ranks 0 and %d are measured", places[1].Rank)
	}
	switch {
	case !bound:
		ranks += "; not bound to cores of their own, so expect slow and unsteady times"
	case len(places) == 2:
		ranks += fmt.Sprintf("; bound to CPUs %d and %d", places[0].CPU, places[1].CPU)
	default:
		ranks += "; each bound to its own core"
	}
	return append(slices.Clone(r.Machine), Fact{"ranks", ranks})
}

// advice is valid shell: comments and exports.
func (r *Report) advice() string {
	var text strings.Builder
	for _, a := range r.Advice {
		if a.Value == "" {
			fmt.Fprintf(&text, "# %s was not measured: %s\n", a.Name, a.Reason)
		} else {
			fmt.Fprintf(&text, "export %s=%s  # %s\n", a.Name, a.Value, a.Reason)
		}
	}
	return text.String()
}

func (r *Report) writeTable(b *bytes.Buffer) error {
	fmt.Fprintf(b, "# %s\n%s", r.title, r.facts().Comment())
	r.table(r, b)
	return nil
}

func (r *Report) writeCSV(b *bytes.Buffer) error {
	columns := r.bareCSV
	var records [][]string
	if columns == nil {
		columns = r.columns
		b.WriteString(r.facts().Comment() + commentOut(r.advice()))
		records = append(records, each(columns, func(c column) string { return c.key }))
	}
	for _, result := range r.Results {
		records = append(records, each(columns, func(c column) string { return fmt.Sprint(c.value(result)) }))
	}
	return csv.NewWriter(b).WriteAll(records)
}

func (r *Report) writeJSON(b *bytes.Buffer) error {
	machine := map[string]string{}
	for _, f := range r.facts() {
		machine[f.Key] = f.Value
	}
	results := each(r.Results, func(result measure.Result) map[string]any {
		object := map[string]any{}
		for _, c := range r.columns {
			object[c.key] = c.value(result)
		}
		return object
	})
	encoder := json.NewEncoder(b)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Benchmark string            `json:"benchmark"`
		Machine   map[string]string `json:"machine"`
		Places    []measure.Place   `json:"ranks"`
		Results   []map[string]any  `json:"results"`
		Advice    []measure.Advice  `json:"settings,omitempty"`
	}{strings.ToLower(r.name), machine, r.Places, results, r.Advice})
}

func (r *Report) writeGo(b *bytes.Buffer) error {
	config := each(r.facts(), func(f Fact) benchfmt.Config { return benchfmt.Config{Key: f.Key, Value: []byte(f.Value), File: true} })
	writer := benchfmt.NewWriter(b)
	for _, result := range r.Results {
		line := benchfmt.Result{Config: config, Name: []byte(r.name), Iters: result.Iterations}
		for _, c := range r.columns {
			if value := c.value(result); c.names {
				line.Name = fmt.Appendf(line.Name, "/%s=%v", c.key, value)
			} else if c.unit != "" && value.(number) != 0 {
				line.Values = append(line.Values, benchfmt.Value{Value: float64(value.(number)), Unit: c.unit})
			}
		}
		if err := writer.Write(&line); err != nil {
			return err
		}
	}
	b.WriteString(commentOut(r.advice()))
	return nil
}

func commentOut(text string) string {
	var lines strings.Builder
	for line := range strings.Lines(text) {
		lines.WriteString(strings.TrimRight("# "+strings.TrimPrefix(line, "# "), " \n") + "\n")
	}
	return lines.String()
}

func each[T, U any](values []T, f func(T) U) []U {
	mapped := make([]U, len(values))
	for i, value := range values {
		mapped[i] = f(value)
	}
	return mapped
}

// groups splits results by a key, in the order of first appearance.
func groups(results []measure.Result, key func(measure.Result) string) (keys []string, members map[string][]measure.Result) {
	members = map[string][]measure.Result{}
	for _, result := range results {
		k := key(result)
		if members[k] == nil {
			keys = append(keys, k)
		}
		members[k] = append(members[k], result)
	}
	return keys, members
}
