package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/internal/doctor"
	"github.com/shmrma/shmrma/internal/settings"
)

func doctorCommand() *cobra.Command {
	var (
		name    string
		preload bool
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Try each route on this machine, and explain what does not work",
		Long: `Doctor describes this machine, and tries each route between two real processes.
It fails only if a setting is wrong, or if no route reaches a program's own memory.

Under an MPI's launcher it reports once for each node, and adds what a rank gets after
MPI_Init. It then also fails if a window cannot be made, or a put does not arrive.`,
		Example:           "  shmrma doctor\n  mpiexec -n 2 shmrma doctor",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := settings.Load(); err != nil {
				return err
			}
			if !launchedByMPI() {
				return examine(cmd, func(io.Writer) error { return nil })
			}
			output, err := runProbe(cmd.Context(), name, preload)
			switch found := readFindings(output); {
			case errors.Is(err, errNoProbe) && localRank() == "0":
				return examine(cmd, func(out io.Writer) error {
					_, err := fmt.Fprintf(out, "\nAfter MPI_Init\n  %v\n", err)
					return err
				})
			case errors.Is(err, errNoProbe):
				return nil
			case err != nil || found == nil:
				return err
			default:
				return examine(cmd, found.report)
			}
		},
	}
	cmd.Flags().StringVar(&name, "mpi", "", "under a launcher: `name` of the build to try, as for wrap")
	cmd.Flags().BoolVar(&preload, "preload", false, "under a launcher: try the preload library even if the build has a component")
	return cmd
}

func examine(cmd *cobra.Command, rank doctor.Section) error {
	remedy := func(folder string) string { return makeCommand(hostOnPath(), folder) }
	return doctor.Examine(cmd.Context(), cmd.OutOrStdout(), doctor.Builds(remedy), rank)
}
