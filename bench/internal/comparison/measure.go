package comparison

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/shmrma/shmrma/bench/internal/measure"
	"github.com/shmrma/shmrma/bench/internal/report"
)

// A scope is what to compare.
type scope struct {
	flavors  []measure.Flavor
	cells    []string
	subjects []subject
}

func (s scope) cellsOf(flavor measure.Flavor) []string {
	return slices.DeleteFunc(slices.Clone(s.cells), func(cell string) bool { return !measure.Exists(flavor, cell) })
}

// A run is one command, which prints the cells of one flavor.
type run struct {
	runner
	flavor  measure.Flavor
	cells   []string
	command []string
}

func (s scope) measure(ctx context.Context, compilers []string, bin string, rounds int) (*times, error) {
	scratch, err := os.MkdirTemp("", "compare")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	mpis, err := buildPeers(ctx, compilers, scratch)
	if err == nil {
		bin, err = filepath.Abs(bin)
	}
	if err != nil {
		return nil, err
	}
	runs := s.runs(mpis, bin)
	for _, r := range runs {
		if r.subject == insideMPI {
			if err := r.proveEngine(ctx); err != nil {
				return nil, err
			}
		}
	}
	samples := map[key][]float64{}
	for round := range rounds { // in turns, so that a drift in the machine's speed hits all alike
		for _, r := range runs {
			fmt.Fprintf(os.Stderr, "round %d of %d: %v, %s\n", round+1, rounds, r.runner, r.flavor)
			if err := r.sample(ctx, samples); err != nil {
				return nil, err
			}
		}
	}
	t := &times{machine: append(report.Machine(), report.Fact{Key: "rounds", Value: strconv.Itoa(rounds)})}
	for _, r := range runs {
		for _, cell := range r.cells {
			k := key{r.runner, r.flavor, cell}
			t.add(k, median(samples[k]))
		}
	}
	return t, nil
}

func (s scope) runs(mpis []mpi, bin string) (runs []run) {
	for _, suite := range suites {
		for _, flavor := range measure.ShapeFlavors {
			cells := slices.DeleteFunc(s.cellsOf(flavor), func(cell string) bool { return !slices.Contains(suite.cells, cell) })
			if len(cells) == 0 {
				continue
			}
			chosen, prefix := slices.Contains(s.flavors, flavor), commonPrefix(cells) // the C program takes one
			add := func(r runner, command []string) { runs = append(runs, run{r, flavor, cells, command}) }
			for _, m := range mpis {
				if chosen || flavor == measure.Allocate { // most targets refer to allocate windows
					add(runner{peer, m.name}, m.alone(suite, flavor, prefix))
				}
			}
			if chosen && slices.Contains(s.subjects, goAPI) {
				add(runner{subject: goAPI}, append([]string{filepath.Join(bin, "shmbench"), suite.name, "--format", "csv", "--flavor", string(flavor)}, cells...))
			}
			for _, m := range mpis {
				if chosen && slices.Contains(s.subjects, insideMPI) {
					add(runner{insideMPI, m.name}, m.wrapped(filepath.Join(bin, "shmrma"), suite, flavor, prefix))
				}
			}
		}
	}
	return runs
}

func commonPrefix(names []string) string {
	prefix := names[0]
	for _, name := range names {
		for !strings.HasPrefix(name, prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	return prefix
}

// proveEngine keeps a library's own times from passing for the engine's.
func (r run) proveEngine(ctx context.Context) error {
	oneCell := append(slices.Clone(r.command[:len(r.command)-1]), r.cells[0])
	_, diagnostics, err := execute(ctx, []string{"SHMRMA_VERBOSE=1"}, oneCell...)
	if err == nil && !strings.Contains(diagnostics, "shmrma:") {
		err = fmt.Errorf("the engine did not serve %s windows in %s", r.flavor, r.library)
	}
	return err
}

func (r run) sample(ctx context.Context, samples map[key][]float64) error {
	output, _, err := execute(ctx, nil, r.command...)
	if err != nil {
		return err
	}
	for _, cell := range r.cells {
		_, rest, _ := strings.Cut("\n"+output, fmt.Sprintf("\n%s,%s,", r.flavor, cell))
		text, _, _ := strings.Cut(rest, "\n")
		nanoseconds, err := parseTime(text)
		if err != nil {
			return fmt.Errorf("%v printed no time for %s: %w\n%s", r.runner, cell, err, output)
		}
		k := key{r.runner, r.flavor, cell}
		samples[k] = append(samples[k], nanoseconds)
	}
	return nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}
