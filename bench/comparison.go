package bench

import (
	"context"
	"io"
	"time"

	"github.com/shmrma/shmrma/bench/internal/comparison"
)

// CompareOptions choose an MPI library, and what to time in it. Commands are split as a shell
// would, and lists are those of [Options].
type CompareOptions struct {
	Shmbench string // the path of that command; shmrma lies beside it, or on PATH
	MPICC    string // the library's C compiler (default mpicc)
	Launcher string // starts two ranks on one node (default the mpiexec beside the compiler)
	Folder   string // for the compiled programs; the ranks must see it (default the working directory)

	Flavors  string // default all
	Cells    string // cells and shapes, or their beginnings (default all cells)
	Subjects string // mpi for the engine inside the library, go for the Go API, or all

	Rounds    int           // default 3
	TimeLimit time.Duration // for a launch, and for each cell (default a minute)

	Format string // as for [Report.Write] (default table)
	Plot   string // an SVG file to write as well
}

// A Comparison times an MPI library alone, the engine inside it, and the Go API.
// Unlike a [Benchmark], it launches its own jobs, and must not be a rank itself.
type Comparison struct{ site *comparison.Site }

// Compare checks the options, and runs nothing.
func Compare(o CompareOptions) (*Comparison, error) {
	site, err := comparison.NewSite(comparison.SiteOptions(o))
	if err != nil {
		return nil, err
	}
	return &Comparison{site}, nil
}

// Run writes results to out as they are measured, and repeats their warnings on notes. It tells progress
// what it does next. If ctx ends, it ends the ranks, writes what it has, and returns ctx's error.
func (c *Comparison) Run(ctx context.Context, out, notes io.Writer, progress func(text string)) error {
	return c.site.Run(ctx, out, notes, progress)
}
