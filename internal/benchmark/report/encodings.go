package report

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"

	"golang.org/x/perf/benchfmt"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

func noHead(*Writer) error { return nil }

var tableEncoding = encoding{
	head: func(w *Writer) error {
		w.printf("# %s\n%s", w.title, w.facts().Comment())
		return nil
	},
	row: func(w *Writer, i int) error {
		w.table.row(w, i)
		return nil
	},
	tail: func(w *Writer) error {
		if w.table.end != nil {
			w.table.end(w)
		}
		if rest := w.advice() + w.remarks(); rest != "" {
			w.printf("\n%s", rest)
		}
		return nil
	},
}

var svgEncoding = encoding{
	head: noHead,
	row:  func(*Writer, int) error { return nil },
	tail: func(w *Writer) error { return w.writeSVG(&w.text) },
}

func (w *Writer) record(fields []string) error {
	return csv.NewWriter(&w.text).WriteAll([][]string{fields})
}

func fields(columns []column, result measure.Result) []string {
	return each(columns, func(c column) string { return fmt.Sprint(c.value(result)) })
}

var csvEncoding = encoding{
	head: func(w *Writer) error {
		w.text.WriteString(w.facts().Comment())
		return w.record(each(w.columns, func(c column) string { return c.key }))
	},
	row: func(w *Writer, i int) error { return w.record(fields(w.columns, w.Results[i])) },
	tail: func(w *Writer) error {
		w.text.WriteString(commentOut(w.advice()) + w.Ending.Comment())
		return nil
	},
}

// Readers of bare rows expect nothing else among them, so the routes go to the notes.
var bareCSVEncoding = encoding{
	head: noHead,
	row: func(w *Writer, i int) error {
		result := w.Results[i]
		fmt.Fprintf(w.notes, "# %s,%s: route %s\n", result.Flavor, result.Name, route(result))
		return w.record(fields(w.bareCSV, result))
	},
	tail: func(w *Writer) error {
		fmt.Fprint(w.notes, w.remarks())
		return nil
	},
}

// A Heading is the members with which every report in JSON begins.
type Heading[Place any] struct {
	Benchmark string            `json:"benchmark"`
	Version   string            `json:"version"`
	Machine   map[string]string `json:"machine"`
	CPUs      int               `json:"cpu_count,omitzero"`
	Nodes     int               `json:"numa_node_count,omitzero"`
	Ranks     int               `json:"rank_count"`
	Places    []Place           `json:"ranks"`
}

// NewHeading takes its counts from the facts, which may describe another machine, or leave them unknown.
func NewHeading[Place any](benchmark string, facts Facts, places []Place) Heading[Place] {
	h := Heading[Place]{Benchmark: benchmark, Version: facts.Get("version"), Machine: map[string]string{}, Ranks: len(places), Places: places}
	for _, f := range facts {
		h.Machine[f.Key] = f.Value
	}
	_, _ = fmt.Sscanf(facts.Get("cpus"), cpuCounts, &h.CPUs, &h.Nodes)
	return h
}

// member adds a member to the outermost JSON object.
func (w *Writer) member(key string, value any) error {
	text, err := json.MarshalIndent(value, "  ", "  ")
	w.printf(",\n  %q: %s", key, text)
	return err
}

// Commas lead, so that each row ends its line: launchers hold back half a line, or add their own to it.
var jsonEncoding = encoding{
	head: func(w *Writer) error {
		text, err := json.MarshalIndent(NewHeading(strings.ToLower(w.name), w.facts(), w.Places), "", "  ")
		w.printf("%s,\n  \"results\": [\n", strings.TrimSuffix(string(text), "\n}"))
		return err
	},
	row: func(w *Writer, i int) error {
		object := map[string]any{}
		for _, c := range w.columns {
			object[c.key] = c.value(w.Results[i])
		}
		if reason := w.Results[i].Reason; reason != "" {
			object["route_reason"] = reason
		}
		text, err := json.MarshalIndent(object, "    ", "  ")
		comma := ","
		if i == 0 {
			comma = " "
		}
		w.printf("  %s %s\n", comma, text)
		return err
	},
	tail: func(w *Writer) (err error) {
		w.printf("  ]")
		if w.Advice != nil {
			err = w.member("settings", w.Advice)
		}
		if w.Ending != "" {
			w.printf(",\n  %q: true", w.Ending)
		}
		w.printf("\n}\n")
		return err
	},
}

var goEncoding = encoding{
	head: func(w *Writer) error {
		w.printf("%s\n", w.facts().GoConfiguration())
		return nil
	},
	row: func(w *Writer, i int) error {
		result, name := w.Results[i], w.name
		for _, c := range w.columns {
			if c.names {
				name += fmt.Sprintf("/%s=%v", c.key, c.value(result))
			}
		}
		w.printf("# %s: route %s\n", name, route(result))
		lines := benchfmt.NewWriter(&w.text)
		for _, batch := range result.ByBatch() {
			line := benchfmt.Result{Name: []byte(name), Iters: batch.Iterations}
			for _, c := range w.columns {
				if c.unit != "" && c.exact(batch) != 0 { // a very slow batch counts too, though its rate rounds to 0
					line.Values = append(line.Values, benchfmt.Value{Value: cmp.Or(float64(c.value(batch).(number)), c.exact(batch)), Unit: c.unit})
				}
			}
			if err := lines.Write(&line); err != nil {
				return err
			}
		}
		return nil
	},
	tail: func(w *Writer) error {
		w.text.WriteString(commentOut(w.advice()) + w.remarks())
		return nil
	},
}
