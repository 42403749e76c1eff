package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/cmd/internal/cli"
	"github.com/shmrma/shmrma/internal/benchmark"
	"github.com/shmrma/shmrma/internal/settings"
)

// addCompletion lets shells offer the values of flags, and the names of cells.
func addCompletion(root *cobra.Command) {
	flavors := cli.ListOf(func(c *cobra.Command) []string { return choices(c).Flavors })
	operations := cli.ListOf(func(c *cobra.Command) []string { return choices(c).Operations })
	syncs := cli.ListOf(func(c *cobra.Command) []string { return choices(c).Syncs })
	cli.CompleteFlags(root, map[string]cobra.CompletionFunc{
		"flavor": flavors, "win-option": flavors,
		"cell": operations, "op": operations,
		"sync": syncs, "sync-option": syncs,
		"route":   cli.ListOf(func(*cobra.Command) []string { return routeNames() }),
		"subject": cli.ListOf(func(*cobra.Command) []string { return []string{"go", "mpi"} }),
		"format":  cli.OneOf(choices(root).Formats),
		"plot":    cli.Files("svg"),
		"output":  cli.Files("html"),
		"dir":     cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	})
	for _, c := range root.Commands() {
		c.ValidArgsFunction = cobra.NoFileCompletions
		if strings.Contains(c.Use, "[CELL...]") {
			c.ValidArgsFunction = operations
		}
	}
}

func choices(c *cobra.Command) benchmark.Choices {
	if !c.HasParent() {
		return benchmark.ChoicesOf("cells")
	}
	return benchmark.ChoicesOf(c.Name())
}

func routeNames() (names []string) {
	for route := settings.Shm; settings.AllRoutes.Has(route); route++ {
		names = append(names, route.String())
	}
	return names
}
