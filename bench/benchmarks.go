package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shmrma/shmrma/bench/internal/choice"
	"github.com/shmrma/shmrma/bench/internal/measure"
	"github.com/shmrma/shmrma/bench/internal/report"
	"github.com/shmrma/shmrma/internal/launch"
)

const largestSize = 16 << 30

func (o Options) flavors(fallback string) ([]measure.Flavor, error) {
	return choice.Names("flavor", cmp.Or(o.Flavors, fallback), measure.Flavors)
}

// Cells times a fixed set of operations between the first and the last rank. It reads
// Flavors (default all) and Operations, which are cells or their beginnings (default all).
func Cells(o Options) (*Benchmark, error) {
	flavors, badFlavor := o.flavors(choice.All)
	cells, badCell := choice.Prefixes("cell", cmp.Or(o.Operations, choice.All), measure.CellNames())
	return newCells(report.Cells, o, flavors, func(s *measure.Session) error { return s.Cells(flavors, cells) }, badFlavor, badCell)
}

// Shapes is [Cells] for the shapes of real programs: derived and short-lived datatypes, many
// attachments, random access and short-lived windows. It has a fourth flavor, allocmem.
func Shapes(o Options) (*Benchmark, error) {
	flavors, badFlavor := choice.Names("flavor", cmp.Or(o.Flavors, choice.All), measure.ShapeFlavors)
	cells, badCell := choice.Prefixes("cell", cmp.Or(o.Operations, choice.All), measure.ShapeNames())
	if badFlavor == nil && len(cells) == 1 && !slices.ContainsFunc(flavors, func(f measure.Flavor) bool { return measure.Exists(f, cells[0]) }) {
		badCell = fmt.Errorf("%s needs the flavor dynamic", cells[0])
	}
	return newCells(report.Shapes, o, flavors, func(s *measure.Session) error { return s.Shapes(flavors, cells) }, badFlavor, badCell)
}

// Sweep times latency and bandwidth by size, between the first and the last rank. It reads
// Flavors (default allocate), Syncs (flush), Sizes (1:4MiB) and Operations (put), which
// are put, get, acc, get_acc, fetch_add and cas.
func Sweep(o Options) (*Benchmark, error) {
	flavors, badFlavor := o.flavors(string(measure.Allocate))
	operations, badOperation := choice.Names("operation", cmp.Or(o.Operations, string(measure.Put)), measure.Operations)
	syncs, badSync := choice.Names("synchronisation", cmp.Or(o.Syncs, string(measure.Flush)), measure.Syncs)
	sizes, badSize := choice.Sizes(cmp.Or(o.Sizes, "1:4MiB"), largestSize)
	for _, op := range operations {
		if badSize == nil && len(op.Sizes(sizes)) == 0 {
			badSize = fmt.Errorf("%s adds float64 values, and no size in %q is a multiple of 8", op, o.Sizes)
		}
	}
	run := func(s *measure.Session) error { return s.Sweep(flavors, operations, syncs, sizes) }
	return newBenchmark(report.Sweep, o, run, badFlavor, badOperation, badSync, badSize)
}

// Matrix times the latency between every two ranks. Its default batch is 1 ms, as pairs are many.
func Matrix(o Options) (*Benchmark, error) {
	o.Batch = cmp.Or(o.Batch, time.Millisecond)
	return newBenchmark(report.Matrix, o, (*measure.Session).Matrix)
}

// Scale times what all ranks do at once, as their number grows. It reads Flavors
// (default allocate), Counts (1 to all ranks, doubling) and Operations (all), which are
// fence, lock, lock_contended, fetch_add and fetch_add_contended.
func Scale(o Options) (*Benchmark, error) {
	flavors, badFlavor := o.flavors(string(measure.Allocate))
	operations, badOperation := choice.Names("operation", cmp.Or(o.Operations, choice.All), measure.PatternNames())
	_, badCount := choice.Counts(cmp.Or(o.Counts, "1"), launch.MaxRanks)
	run := func(s *measure.Session) error {
		counts, err := choice.Counts(cmp.Or(o.Counts, fmt.Sprint("1:", s.World.Size())), s.World.Size())
		if err != nil {
			return fmt.Errorf("the job has %d ranks: %w", s.World.Size(), err)
		}
		return s.Scale(flavors, operations, counts)
	}
	return newBenchmark(report.Scale, o, run, badFlavor, badOperation, badCount)
}

// Tune measures the cut-offs between the first and the last rank, and reports the settings
// that its data support. It reads Sizes, at which it tries streaming copies (default 256KiB:128MiB).
func Tune(o Options) (*Benchmark, error) {
	sizes, badSize := choice.Sizes(cmp.Or(o.Sizes, "256KiB:128MiB"), largestSize)
	return newBenchmark(report.Tune, o, func(s *measure.Session) error { return s.Tune(sizes) }, badSize)
}

// TCP times puts between the first and the last rank, which must be on different nodes,
// beside a bare connection. Its default batch is 50 ms, to hold many large transfers.
func TCP(o Options) (*Benchmark, error) {
	o.Batch = cmp.Or(o.Batch, 50*time.Millisecond)
	return newBenchmark(report.TCP, o, (*measure.Session).TCP)
}
