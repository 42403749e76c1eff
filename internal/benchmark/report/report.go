// Package report writes the results of a run for people and for programs.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/choice"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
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

// ParseFormat reads the name of a format, as people type it.
func ParseFormat(name string) (Format, error) { return choice.One("format", name, Formats) }

// An Ending says why a run stopped early. It is empty for one that did not.
type Ending string

// The endings.
const (
	Interrupted Ending = "interrupted"
	Failed      Ending = "failed"
)

// Comment is a line that tells of the ending, or nothing for a complete run.
func (e Ending) Comment() string {
	if e == "" {
		return ""
	}
	return fmt.Sprintf("# %s: the results are incomplete\n", e)
}

// A Report is the outcome of one run.
type Report struct {
	*View
	Machine Facts
	Places  []measure.Place
	Flavors []measure.Flavor // the columns of a table of cells
	Results []measure.Result
	Advice  []measure.Advice
	Ending  Ending
}

// Write writes the whole report in one call of w.
func (r *Report) Write(w io.Writer, format Format) error {
	return NewWriter(r, format, w, io.Discard).Close()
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
		switch {
		case a.Value != "":
			fmt.Fprintf(&text, "export %s=%s  # %s\n", a.Name, a.Value, a.Reason)
		case a.Kept != "":
			fmt.Fprintf(&text, "# %s stays at %s: %s\n", a.Name, a.Kept, a.Reason)
		default:
			fmt.Fprintf(&text, "# %s was not measured: %s\n", a.Name, a.Reason)
		}
	}
	return text.String()
}

// remarks is comments: why routes were no better, and the ending.
func (r *Report) remarks() string {
	reasons, results := groups(r.Results, func(result measure.Result) string { return result.Reason })
	var text strings.Builder
	for _, reason := range reasons {
		if reason != "" {
			fmt.Fprintf(&text, "why %s: %s\n", results[reason][0].Route, reason)
		}
	}
	return commentOut(text.String()) + r.Ending.Comment()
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
