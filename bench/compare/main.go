// Command compare times shmrma beside the MPI libraries of this machine, through the Go
// API and inside each of them, and holds it to its targets.
// `make compare` builds what it needs and runs it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/internal/benchmark/choice"
	"github.com/shmrma/shmrma/internal/benchmark/comparison"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var r comparison.Targets
	c := &cobra.Command{
		Use:           "compare [flags] MPICC...",
		Short:         "Time shmrma beside MPI libraries, each named by its C compiler",
		Example:       "  compare --csv cells.csv mpicc.openmpi /opt/mpich/bin/mpicc\n  compare --from cells.csv --plot cells.svg",
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(c *cobra.Command, compilers []string) error {
			return r.Run(c.Context(), c.OutOrStdout(), compilers)
		},
	}
	flags := c.Flags()
	flags.StringVar(&r.Flavors, "flavor", choice.All, "allocate, create, dynamic, allocmem or all")
	flags.StringVar(&r.Cells, "cell", choice.All, "names of cells, or their beginnings")
	flags.StringVar(&r.Subjects, "subject", choice.All, "go for the Go API, mpi for the engine inside each MPI, or all")
	flags.IntVar(&r.Rounds, "rounds", 3, "runs of each program, of which the median counts")
	flags.StringVar(&r.Bin, "bin", "build/bin", "`directory` of shmbench and shmrma")
	flags.StringVar(&r.From, "from", "", "read the times from this `file` of --csv, and run nothing")
	flags.StringVar(&r.CSV, "csv", "", "save the times in this `file`")
	flags.StringVar(&r.Plot, "plot", "", "draw the speed-ups in this SVG `file`")
	flags.StringVar(&r.Summary, "summary", "", "draw a few cells on create windows, with their times, in this SVG `file`")
	flags.BoolVar(&r.Check, "check", false, "exit with status 1 if a target is missed")
	return c
}
