package benchmark

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shmrma/shmrma/internal/benchmark/choice"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/benchmark/report"
	"github.com/shmrma/shmrma/internal/launch"
)

const largestSize = 16 << 30

func (o Options) flavors(fallback string) ([]measure.Flavor, error) {
	return choice.Names("flavor", cmp.Or(o.Flavors, fallback), measure.Flavors)
}

// Cells checks the options of `shmbench cells`.
func Cells(o Options) (*Benchmark, error) {
	flavors, badFlavor := o.flavors(choice.All)
	cells, badCell := choice.Prefixes("cell", cmp.Or(o.Operations, choice.All), measure.CellNames())
	return newCells(report.Cells, o, flavors, func(s *measure.Session) error { return s.Cells(flavors, cells) }, badFlavor, badCell)
}

// Shapes checks the options of `shmbench shapes`.
func Shapes(o Options) (*Benchmark, error) {
	flavors, badFlavor := choice.Names("flavor", cmp.Or(o.Flavors, choice.All), measure.ShapeFlavors)
	cells, badCell := choice.Prefixes("cell", cmp.Or(o.Operations, choice.All), measure.ShapeNames())
	if badFlavor == nil && len(cells) == 1 && !slices.ContainsFunc(flavors, func(f measure.Flavor) bool { return measure.Exists(f, cells[0]) }) {
		badCell = fmt.Errorf("%s needs the flavor dynamic", cells[0])
	}
	return newCells(report.Shapes, o, flavors, func(s *measure.Session) error { return s.Shapes(flavors, cells) }, badFlavor, badCell)
}

// Sweep checks the options of `shmbench sweep`.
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

// Matrix checks the options of `shmbench matrix`.
func Matrix(o Options) (*Benchmark, error) {
	o.Batch = cmp.Or(o.Batch, time.Millisecond)
	return newBenchmark(report.Matrix, o, (*measure.Session).Matrix)
}

// Scale checks the options of `shmbench scale`.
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

// Tune checks the options of `shmbench tune`.
func Tune(o Options) (*Benchmark, error) {
	sizes, badSize := choice.Sizes(cmp.Or(o.Sizes, "256KiB:128MiB"), largestSize)
	return newBenchmark(report.Tune, o, func(s *measure.Session) error { return s.Tune(sizes) }, badSize)
}

// TCP checks the options of `shmbench tcp`.
func TCP(o Options) (*Benchmark, error) {
	o.Batch = cmp.Or(o.Batch, 50*time.Millisecond)
	return newBenchmark(report.TCP, o, (*measure.Session).TCP)
}
