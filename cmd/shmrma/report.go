package main

import (
	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/internal/jobreport"
)

func reportCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "report FOLDER",
		Hidden: true, // the last rank of a job starts it
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, folders []string) error {
			return jobreport.Deliver(folders[0], cmd.ErrOrStderr())
		},
	}
}
