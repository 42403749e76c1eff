// Package bench measures one-sided operations between real processes. It is the
// engine of the shmbench command, whose manual says what each figure means.
//
// Every measurement checks the data that it moved, and fails if that is wrong.
package bench

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/shmrma/shmrma/bench/internal/choice"
	"github.com/shmrma/shmrma/bench/internal/measure"
	"github.com/shmrma/shmrma/bench/internal/report"
	"github.com/shmrma/shmrma/comm"
)

// Options choose what is measured. Lists are text as people type it: separated by
// commas or spaces, in any letter case. An empty one takes the benchmark's default,
// and each benchmark reads only those that its comment names.
type Options struct {
	Flavors    string // allocate, create, dynamic, or all
	Operations string // names that depend on the benchmark, or all
	Syncs      string // flush, flush_local, lock, lock_all, fence, pscw, or all
	Sizes      string // such as "8, 4k" or "1:4MiB", which doubles
	Counts     string // of ranks, such as "2, 12" or "2:48"

	// Batch is the least time of each batch. A figure is the median of nine.
	Batch time.Duration
}

// A Benchmark is a set of measurements whose options have been checked.
type Benchmark struct {
	view  *report.View
	batch time.Duration
	run   func(*measure.Session) error

	flavors []measure.Flavor // the columns of a table of cells
}

const defaultBatch, longestBatch = 8 * time.Millisecond, time.Minute

func newBenchmark(view *report.View, o Options, run func(*measure.Session) error, invalid ...error) (*Benchmark, error) {
	if o.Batch < 0 || o.Batch > longestBatch {
		invalid = append(invalid, fmt.Errorf("invalid batch time %v; expected up to %v, such as 500us or 8ms", o.Batch, longestBatch))
	}
	if err := errors.Join(invalid...); err != nil {
		return nil, err
	}
	return &Benchmark{view: view, batch: cmp.Or(o.Batch, defaultBatch), run: run}, nil
}

// newCells is newBenchmark for one that times the same cells on each flavor.
func newCells(view *report.View, o Options, flavors []measure.Flavor, run func(*measure.Session) error, invalid ...error) (*Benchmark, error) {
	b, err := newBenchmark(view, o, run, invalid...)
	if err == nil {
		b.flavors = flavors
	}
	return b, err
}

// Run is collective over two ranks or more. It returns the report on rank 0, and nil on
// the others. On rank 0 it calls progress, unless that is nil, between measurements.
func (b *Benchmark) Run(world *comm.Comm, progress func(done, total int)) (*Report, error) {
	s, r, err := b.start(world)
	if err != nil {
		return nil, err
	}
	if r != nil {
		(&liveReport{report: r}).follow(s, progress)
	}
	if err := b.run(s); err != nil {
		return nil, err
	}
	return r, nil
}

// A Report holds the results of a run, and describes the machine.
type Report struct{ report report.Report }

// Write writes the report as a "table", as "csv", as "json", in the format of "go"
// benchmarks, or as a plot in "svg".
func (r *Report) Write(w io.Writer, format string) error {
	known, err := choice.One("format", format, report.Formats)
	if err != nil {
		return err
	}
	return r.report.Write(w, known)
}

// CheckFormat tells before a run whether [Report.Write] will accept the format.
func CheckFormat(format string) error {
	_, err := choice.One("format", format, report.Formats)
	return err
}
