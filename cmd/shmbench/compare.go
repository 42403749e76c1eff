package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/internal/benchmark/comparison"
	"github.com/shmrma/shmrma/internal/launch/join"
	"github.com/shmrma/shmrma/internal/settings"
)

func (r *request) compareCommand() *cobra.Command {
	var o comparison.SiteOptions
	c := &cobra.Command{
		Use:   "compare [CELL...]",
		Short: "Time this site's MPI alone, on the engine, and beside the Go API",
		Long: `Compare compiles the cells with the MPI's own compiler, and has its launcher run them in turns:
on the MPI alone, on the engine inside that MPI, and through the Go API. The MPI keeps the settings
that its users have. Run it with the MPI's module loaded and, under a scheduler, inside an allocation.`,
		Example: "  shmbench compare\n  shmbench compare --mpicc mpicc.mpich --flavor create put_8B acc\n" +
			`  shmbench compare --launcher "srun --mpi=pmix -N 1 -n 2" --plot compare.svg all`,
		RunE: func(c *cobra.Command, names []string) (err error) {
			if o.Shmbench, err = os.Executable(); err != nil {
				return err
			}
			if r.routes != "" {
				os.Setenv(settings.Prefix+"ROUTES", r.routes)
			}
			o.Cells, o.Format, o.Plot = strings.TrimSpace(o.Cells+" "+strings.Join(names, " ")), r.format, r.plot
			r.comparison, err = comparison.NewSite(o)
			return errors.Join(err, checkPlot(r.plot), r.checkComparison(c, o))
		},
	}
	flags := c.Flags()
	flags.StringVar(&o.MPICC, "mpicc", "mpicc", "the `command` that compiles C for the MPI")
	flags.StringVar(&o.Launcher, "launcher", "", "the `command` that starts two ranks on one node (default the mpiexec beside mpicc)")
	flags.Var((*list)(&o.Flavors), "flavor", "allocate, create, dynamic, allocmem or all (default all)")
	flags.Var((*list)(&o.Cells), "cell", "names of cells and shapes, their beginnings, or all (default the cells)")
	flags.Var((*list)(&o.Subjects), "subject", "mpi for the engine inside the MPI, go for the Go API, or all (default all)")
	flags.IntVar(&o.Rounds, "rounds", 0, "runs of each program, in turns; the median counts (default 3; 6 with -f go)")
	flags.Var((*duration)(&o.TimeLimit), "time-limit", "how long a launch or a cell may take (default 1m)")
	flags.StringVar(&o.Folder, "dir", "", "a `folder` that the ranks can see, for the compiled programs (default the working directory)")
	return c
}

// checkComparison refuses the flags of other commands that it would have to ignore.
func (r *request) checkComparison(c *cobra.Command, o comparison.SiteOptions) error {
	switch changed := c.Flags().Changed; {
	case join.Launched():
		return errors.New(`compare starts its own jobs; run it alone, as in: shmbench compare --launcher "mpiexec -n 2"`)
	case changed("ranks") && r.ranks != 2:
		return fmt.Errorf("invalid --ranks %d; compare takes exactly 2", r.ranks)
	case changed("bind"):
		return errors.New(`compare leaves binding to the launcher, as in --launcher "mpiexec -n 2 --bind-to core"`)
	case changed("batch"):
		return errors.New("compare has batches of 8ms; for a longer run, use --rounds")
	case changed("rounds") && o.Rounds == 0:
		return errors.New("invalid --rounds 0; expected 1 or more")
	}
	return nil
}

func runComparison(r *request) (status int) {
	ctx, stop := interruptible(syscall.SIGHUP, syscall.SIGPIPE) // its launchers would not hear of these
	defer stop()
	line := newStatusLine()
	var notes io.Writer = os.Stderr
	if sameFile(os.Stdout, os.Stderr) { // the results hold the warnings too
		notes = io.Discard
	}
	err := r.comparison.Run(ctx, line.below(os.Stdout), line.below(notes), line.show)
	line.erase()
	switch {
	case ctx.Err() != nil:
		return interruptedStatus(ctx)
	case errors.Is(err, syscall.EPIPE):
		return signalled + int(syscall.SIGPIPE)
	case err != nil:
		complain(err)
		return failed
	}
	return 0
}

func sameFile(a, b *os.File) bool {
	first, _ := a.Stat() // no file equals one that fails
	second, _ := b.Stat()
	return os.SameFile(first, second)
}
