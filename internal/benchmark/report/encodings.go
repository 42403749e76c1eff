package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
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
		w.text.WriteString(commentOut(w.advice()) + w.ending())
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

// member adds a member to the outermost JSON object.
func (w *Writer) member(key string, value any) error {
	text, err := json.MarshalIndent(value, "  ", "  ")
	w.printf(",\n  %q: %s", key, text)
	return err
}

// Commas lead, so that each row ends its line: launchers hold back half a line, or add their own to it.
var jsonEncoding = encoding{
	head: func(w *Writer) error {
		machine := map[string]string{}
		for _, f := range w.facts() {
			machine[f.Key] = f.Value
		}
		cpus, nodes := cpuCounts()
		text, err := json.MarshalIndent(struct {
			Benchmark string            `json:"benchmark"`
			Version   string            `json:"version"`
			Machine   map[string]string `json:"machine"`
			CPUs      int               `json:"cpu_count"`
			Nodes     int               `json:"numa_node_count"`
			Ranks     int               `json:"rank_count"`
			Places    []measure.Place   `json:"ranks"`
		}{strings.ToLower(w.name), w.Machine.Get("version"), machine, cpus, nodes, len(w.Places), w.Places}, "", "  ")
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

// goConfiguration lists the facts that split benchstat's tables. The others are comments, like the
// routes, since runs that differ in them are what one compares.
var goConfiguration = []string{"cpu", "cpus", "linux", "build"}

var goEncoding = encoding{
	head: func(w *Writer) error {
		for _, f := range w.facts() {
			if !slices.Contains(goConfiguration, f.Key) {
				w.printf("# ")
			}
			w.printf("%s: %s\n", f.Key, f.Value)
		}
		w.printf("\n")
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
				if value := c.value(batch); c.unit != "" && value.(number) != 0 {
					line.Values = append(line.Values, benchfmt.Value{Value: float64(value.(number)), Unit: c.unit})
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
