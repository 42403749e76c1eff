package comparison

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/choice"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

// A subject says whose code is timed.
type subject string

const (
	peer      subject = "peer" // an MPI library alone
	goAPI     subject = "go"
	insideMPI subject = "mpi"
)

type runner struct {
	subject subject
	library string // empty for the Go API
}

func (r runner) String() string {
	return map[subject]string{goAPI: "Go API", insideMPI: "in "}[r.subject] + r.library
}

type key struct {
	runner
	flavor measure.Flavor
	cell   string
}

// times holds the median nanoseconds of all that was run.
type times struct {
	machine report.Facts
	order   []key
	of      map[key]float64
}

func (t *times) add(k key, nanoseconds float64) {
	if t.of == nil {
		t.of = map[key]float64{}
	}
	t.order, t.of[k] = append(t.order, k), nanoseconds
}

func (t *times) runners(subjects ...subject) []runner {
	var runners []runner
	for _, k := range t.order {
		if slices.Contains(subjects, k.subject) && !slices.Contains(runners, k.runner) {
			runners = append(runners, k.runner)
		}
	}
	return runners
}

// bestPeer is zero if no library has a time.
func (t *times) bestPeer(flavor measure.Flavor, cell string) (best float64) {
	for _, r := range t.runners(peer) {
		if nanoseconds := t.of[key{r, flavor, cell}]; nanoseconds > 0 && (best == 0 || nanoseconds < best) {
			best = nanoseconds
		}
	}
	return best
}

// routesOf lists the routes that were timed on a flavor, if they are known.
func (t *times) routesOf(flavor measure.Flavor) string {
	for entry := range strings.SplitSeq(t.machine.Get("routes"), "; ") {
		if routes, found := strings.CutPrefix(entry, string(flavor)+" "); found {
			return routes
		}
	}
	return ""
}

// caption describes the machine and the ranks in one line.
func (t *times) caption() string {
	caption := t.machine.Caption() + "; ranks: " + cmp.Or(t.machine.Get("ranks"), "2, on two cores")
	if caveats := t.machine.Get("caveats"); caveats != "" {
		caption += "; " + caveats
	}
	return caption
}

var header = []string{"subject", "library", "flavor", "cell", "nanoseconds"}

func (t *times) writeCSV(w io.Writer) error {
	records := [][]string{header}
	for _, k := range t.order {
		records = append(records, []string{string(k.subject), k.library, string(k.flavor), k.cell, strconv.FormatFloat(t.of[k], 'f', 1, 64)})
	}
	if _, err := io.WriteString(w, t.machine.Comment()); err != nil {
		return err
	}
	return csv.NewWriter(w).WriteAll(records)
}

func load(path string) (*times, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	t, err := parseTimes(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func parseTimes(text string) (*times, error) {
	t := new(times)
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, ": "); ok && strings.HasPrefix(name, "# ") {
			t.machine = append(t.machine, report.Fact{Key: name[2:], Value: strings.TrimSpace(value)})
		}
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comment = '#'
	records, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	if len(records) == 0 || !slices.Equal(records[0], header) {
		return nil, fmt.Errorf("expected the header %s", strings.Join(header, ","))
	}
	for _, record := range records[1:] {
		who, badSubject := choice.One("subject", record[0], []subject{peer, goAPI, insideMPI})
		flavor, badFlavor := choice.One("flavor", record[2], measure.ShapeFlavors)
		cell, badCell := choice.One("cell", record[3], allCells)
		nanoseconds, badTime := parseTime(record[4])
		if err := cmp.Or(badSubject, badFlavor, badCell, badTime); err != nil {
			return nil, fmt.Errorf("row %q: %w", strings.Join(record, ","), err)
		}
		t.add(key{runner{who, record[1]}, flavor, cell}, nanoseconds)
	}
	return t, nil
}

func parseTime(text string) (float64, error) {
	nanoseconds, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(nanoseconds > 0) || math.IsInf(nanoseconds, 0) {
		return 0, fmt.Errorf("invalid time %q; expected nanoseconds above zero", text)
	}
	return nanoseconds, nil
}

// within narrows the scope to what was timed of shmrma, and fails if a figure for that is missing.
func (s scope) within(t *times) (scope, error) {
	ours := t.runners(s.subjects...)
	timed := func(match func(key) bool) bool {
		return slices.ContainsFunc(t.order, func(k key) bool { return slices.Contains(ours, k.runner) && match(k) })
	}
	s.flavors = slices.DeleteFunc(s.flavors, func(f measure.Flavor) bool { return !timed(func(k key) bool { return k.flavor == f }) })
	s.cells = slices.DeleteFunc(s.cells, func(cell string) bool { return !timed(func(k key) bool { return k.cell == cell }) })
	if len(s.flavors) == 0 || len(s.cells) == 0 || t.runners(peer) == nil {
		return s, errors.New("there are no times to compare for these subjects, flavors and cells")
	}
	for _, r := range append(t.runners(peer), ours...) {
		flavors := s.flavors
		if r.subject == peer {
			flavors = append([]measure.Flavor{measure.Allocate}, flavors...)
		}
		for _, flavor := range flavors {
			for _, cell := range s.cellsOf(flavor) {
				if t.of[key{r, flavor, cell}] == 0 {
					return s, fmt.Errorf("there is no time of %s on %s windows for %v", cell, flavor, r)
				}
			}
		}
	}
	return s, nil
}
