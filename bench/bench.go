// Package bench measures one-sided operations between real processes. It is the
// engine of the shmbench command, whose manual says what each figure means.
//
// Every measurement checks the data that it moved, and fails if that is wrong.
package bench

import (
	"io"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/benchmark"
	"github.com/shmrma/shmrma/internal/benchmark/report"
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
type Benchmark struct{ checked *benchmark.Benchmark }

func wrap(checked *benchmark.Benchmark, err error) (*Benchmark, error) {
	if err != nil {
		return nil, err
	}
	return &Benchmark{checked}, nil
}

// Cells times a fixed set of operations between the first and the last rank. It reads
// Flavors (default all) and Operations, which are cells or their beginnings (default all).
func Cells(o Options) (*Benchmark, error) { return wrap(benchmark.Cells(benchmark.Options(o))) }

// Shapes is [Cells] for the shapes of real programs: derived and short-lived datatypes, many
// attachments, random access and short-lived windows. It has a fourth flavor, allocmem.
func Shapes(o Options) (*Benchmark, error) { return wrap(benchmark.Shapes(benchmark.Options(o))) }

// Sweep times latency and bandwidth by size, between the first and the last rank. It reads
// Flavors (default allocate), Syncs (flush), Sizes (1:4MiB) and Operations (put), which
// are put, get, acc, get_acc, fetch_add and cas.
func Sweep(o Options) (*Benchmark, error) { return wrap(benchmark.Sweep(benchmark.Options(o))) }

// Matrix times the latency between every two ranks. Its default batch is 1 ms, as pairs are many.
func Matrix(o Options) (*Benchmark, error) { return wrap(benchmark.Matrix(benchmark.Options(o))) }

// Scale times what all ranks do at once, as their number grows. It reads Flavors
// (default allocate), Counts (1 to all ranks, doubling) and Operations (all), which are
// fence, lock, lock_contended, fetch_add and fetch_add_contended.
func Scale(o Options) (*Benchmark, error) { return wrap(benchmark.Scale(benchmark.Options(o))) }

// Tune measures the cut-offs between the first and the last rank, and reports the settings
// that its data support. It reads Sizes, at which it tries streaming copies (default 256KiB:128MiB).
func Tune(o Options) (*Benchmark, error) { return wrap(benchmark.Tune(benchmark.Options(o))) }

// TCP times puts between the first and the last rank, which must be on different nodes,
// beside a bare connection. Its default batch is 50 ms, to hold many large transfers.
func TCP(o Options) (*Benchmark, error) { return wrap(benchmark.TCP(benchmark.Options(o))) }

// Run is collective over two ranks or more. It returns the report on rank 0, and nil on
// the others. On rank 0 it calls progress, unless that is nil, between measurements.
func (b *Benchmark) Run(world *comm.Comm, progress func(done, total int)) (*Report, error) {
	r, err := b.checked.Run(world, progress)
	if r == nil {
		return nil, err
	}
	return &Report{*r}, nil
}

// A Report holds the results of a run, and describes the machine.
type Report struct{ report report.Report }

// Write writes the report as a "table", as "csv", as "json", in the format of "go"
// benchmarks, or as a plot in "svg".
func (r *Report) Write(w io.Writer, format string) error {
	known, err := report.ParseFormat(format)
	if err != nil {
		return err
	}
	return r.report.Write(w, known)
}

// CheckFormat tells before a run whether [Report.Write] will accept the format.
func CheckFormat(format string) error {
	_, err := report.ParseFormat(format)
	return err
}
