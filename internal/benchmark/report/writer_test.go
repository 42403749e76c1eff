package report

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/testing/child"
)

// eachView returns a report of each view. Its times are 111, 222 and 333 ns, and its route is tcp.
func eachView() []Report {
	cells := []measure.Result{{Flavor: measure.Create, Name: "cas"}, {Flavor: measure.Dynamic, Name: "cas"}, {Flavor: measure.Create, Name: "put_8B"}}
	reports := []Report{
		{View: Cells, Results: cells, Flavors: []measure.Flavor{measure.Create, measure.Dynamic}},
		{View: Sweep, Results: []measure.Result{{Name: "put", Bytes: 8}, {Name: "put", Bytes: 16}, {Name: "get", Bytes: 8}}},
		{View: Matrix, Results: []measure.Result{{To: 1}, {To: 2}, {From: 1, To: 2}}},
		{View: Scale, Results: []measure.Result{{Name: "lock", Ranks: 1}, {Name: "lock", Ranks: 2}, {Name: "lock", Ranks: 3}}},
		{View: Tune, Results: []measure.Result{{Name: measure.CachedPut, Bytes: 8}, {Name: measure.StreamedPut, Bytes: 8}, {Name: "open_close", Bytes: 8}}},
		{View: TCP, Results: []measure.Result{{Name: "put_8B"}, {Name: "put_4KiB"}, {Name: "put_4MiB"}}},
	}
	for i := range reports {
		r := &reports[i]
		r.Machine, r.Places = Machine(), []measure.Place{{Rank: 0}, {Rank: 1, CPU: 1}, {Rank: 2, CPU: 2}}
		for j := range r.Results {
			t := 111 * float64(j+1)
			r.Results[j].Sample = measure.Sample{Nanoseconds: t, Min: t, Max: t, Batches: []float64{t}, Iterations: 1, Route: "tcp"}
			r.Results[j].Rate, r.Results[j].Reference = 1e6, 100
		}
	}
	return reports
}

func TestEveryFormatHoldsWhatCameBeforeAnInterrupt(t *testing.T) {
	for _, whole := range eachView() {
		for _, format := range Formats {
			for count := range len(whole.Results) + 1 {
				r := whole
				var out, notes strings.Builder
				w := NewWriter(&r, format, &out, &notes)
				for i := range count + 1 {
					r.Results = whole.Results[:i]
					child.Must(t, w.Flush())
				}
				early := out.String()
				if early != "" && !strings.HasSuffix(early, "\n") {
					t.Errorf("%s as %s waits inside a line:\n%s", r.name, format, early)
				}
				r.Ending = Interrupted
				child.Must(t, w.Close())
				text, what := out.String(), fmt.Sprintf("%s as %s after %d results", r.name, format, count)
				if all := text + notes.String(); !strings.Contains(all, "interrupted") || count > 0 && !strings.Contains(all, "tcp") {
					t.Errorf("%s lacks the mark or the route:\n%s", what, all)
				}
				if rows, err := countRows(&r, format, text); err != nil || rows >= 0 && rows != count {
					t.Errorf("%s has %d rows, %v:\n%s", what, rows, err, text)
				}
				for i := 0; i < count && format != SVG; i++ {
					// Two results make the first line of these tables, and the third begins the next.
					waits := format == Table && (r.View == Cells || r.View == Matrix) && (count == 1 || i == 2)
					if figure := fmt.Sprint(111 * (i + 1)); !strings.Contains(text, figure) || !waits && !strings.Contains(early, figure) {
						t.Errorf("%s lacks %s, or has it only at the end:\n%s", what, figure, text)
					}
				}
			}
		}
	}
}

// countRows parses a report. It gives -1 for a format that has no row for each result.
func countRows(r *Report, format Format, text string) (int, error) {
	switch format {
	case JSON:
		var d struct{ Results []any }
		err := json.Unmarshal([]byte(text), &d)
		return len(d.Results), err
	case CSV:
		reader := csv.NewReader(strings.NewReader(text))
		if r.bareCSV == nil {
			reader.Comment = '#'
			if _, err := reader.Read(); err != nil {
				return 0, err
			}
		}
		rows, err := reader.ReadAll()
		return len(rows), err
	case Go:
		return strings.Count(text, "\nBenchmark"), nil
	case SVG:
		return -1, xml.Unmarshal([]byte(text), new(struct{}))
	}
	return -1, nil
}

func TestTuneExportsOnlyChangesAndIsAlwaysShell(t *testing.T) {
	reports := eachView()
	r := reports[slices.IndexFunc(reports, func(r Report) bool { return r.View == Tune })]
	r.Results[0].Reason, r.Ending = "it's $(false)\nexit 1", Interrupted
	r.Advice = []measure.Advice{{Name: "A", Value: "4MiB", Reason: "it's faster"}, {Name: "B", Kept: "1us", Reason: "noise; exit 1"}, {Name: "C", Reason: "no route"}}
	var script strings.Builder
	child.Must(t, r.Write(&script, Table))
	sh := exec.Command("/bin/sh", "-ec", `eval "$1"; echo "$A,$B,$C"`, "sh", script.String())
	sh.Env = []string{}
	if got, err := sh.CombinedOutput(); err != nil || string(got) != "4MiB,,\n" || !strings.Contains(script.String(), "# B stays at 1us: noise") {
		t.Errorf("%q, %v from:\n%s", got, err, &script)
	}
}

func TestCellsTimedFlavorByFlavorMakeOneLineEach(t *testing.T) {
	r := eachView()[0]
	r.Results = []measure.Result{r.Results[0], r.Results[2], r.Results[1]} // the second flavor lacks the second cell
	var table strings.Builder
	child.Must(t, r.Write(&table, Table))
	if got := strings.Join(strings.Fields(table.String()), " "); !strings.HasSuffix(got, "route cas 111 ns 0% tcp 222 ns 0% tcp put_8B 333 ns 0% tcp - - -") {
		t.Errorf("the table is:\n%s", &table)
	}
}

func TestBenchstatGetsARateThatRoundsToZero(t *testing.T) {
	r := eachView()[1]
	r.Results[0].Rate = 1000
	var text strings.Builder
	child.Must(t, r.Write(&text, Go))
	if !strings.Contains(text.String(), " 111 ns/op 0.001 MB/s\n") {
		t.Errorf("got:\n%s", &text)
	}
}

func TestMatrixNamesThePairsOnOtherRoutes(t *testing.T) {
	reports := eachView()
	r := reports[slices.IndexFunc(reports, func(r Report) bool { return r.View == Matrix })]
	r.Results[0].Route = "shm"
	var table strings.Builder
	child.Must(t, NewWriter(&r, Table, &table, io.Discard).Close())
	if !strings.HasSuffix(table.String(), "# routes: shm, tcp\n# not shm but tcp: 0-2 1-2\n") {
		t.Errorf("the table is:\n%s", &table)
	}
}
