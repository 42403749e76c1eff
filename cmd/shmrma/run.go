package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/cmd/internal/cli"
	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/settings"
)

func runCommand() *cobra.Command {
	var (
		ranks, cores int
		placement    launch.Placement
		grace        time.Duration
	)
	cmd := &cobra.Command{
		Use:   "run -n RANKS [flags] PROGRAM [ARGUMENT...]",
		Short: "Start the ranks of a Go program on this machine",
		Long: `Run starts the ranks of a program on this machine, each bound to its own core.
The ranks share its output and get its signals, and rank 0 reads its input.
The exit status is that of the rank that failed, or 0 if none did.`,
		Example: "  shmrma run -n 4 ./program\n  shmrma run -n 4 --bind spread --cores 12 ./program",
		RunE: func(_ *cobra.Command, command []string) error {
			if _, err := settings.Load(); err != nil { // once here, rather than once by each rank
				return err
			}
			if cores < 1 || grace <= 0 {
				return fmt.Errorf("%w: --cores %d, --grace %v; both must be above zero", launch.ErrInvalid, cores, grace)
			}
			job, err := launch.NewJob(ranks, command)
			if err != nil {
				return err
			}
			job.Placement, job.CoresPerRank, job.Grace = placement, cores, grace
			return job.RunInForeground()
		},
	}
	cli.StartsProgram(cmd)
	flags := cmd.Flags()
	flags.IntVarP(&ranks, "ranks", "n", 0, "number of ranks; -np works too")
	flags.Var(&placement, "bind", "fill each NUMA node in turn, spread the ranks over the nodes, or bind nothing")
	flags.IntVar(&cores, "cores", 1, "cores for each rank")
	flags.DurationVar(&grace, "grace", launch.DefaultGrace, "how long the other ranks may go on after one has failed")
	cobra.CheckErr(cmd.MarkFlagRequired("ranks"))
	return cmd
}
