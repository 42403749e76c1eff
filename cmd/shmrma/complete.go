package main

import (
	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/cmd/internal/cli"
	"github.com/shmrma/shmrma/internal/mpibuild"
)

// addCompletion lets shells offer the values of flags. A program and its arguments complete as files.
func addCompletion(root *cobra.Command) {
	cli.CompleteFlags(root, map[string]cobra.CompletionFunc{"mpi": completeBuild})
}

func completeBuild(c *cobra.Command, arguments []string, typed string) ([]string, cobra.ShellCompDirective) {
	_, builds, _ := mpibuild.List() // a shell has no place for an error
	return cli.OneOf(namesOf(builds))(c, arguments, typed)
}
