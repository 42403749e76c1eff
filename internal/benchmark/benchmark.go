// Package benchmark checks the options of a benchmark, runs it, and reports it while it runs.
// Package bench is its public face, and documents each benchmark.
package benchmark

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

// Options are documented as bench.Options.
type Options struct {
	Flavors, Operations, Syncs, Sizes, Counts string
	Batch                                     time.Duration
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
func (b *Benchmark) Run(world *comm.Comm, progress func(done, total int)) (*report.Report, error) {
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

// RunWith lets a meter time the measurements, and reports nothing.
func (b *Benchmark) RunWith(world *comm.Comm, meter measure.Meter) error {
	return b.run(&measure.Session{World: world, Batch: b.batch, Meter: meter})
}
