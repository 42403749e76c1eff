// Command shmrma starts programs on the engine and explains the machine.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/cmd/internal/cli"
	"github.com/shmrma/shmrma/internal/doctor"
	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/version"
)

func main() {
	doctor.ServeTrial()
	root := &cobra.Command{
		Version:       version.String(),
		Use:           "shmrma",
		Short:         "One-sided communication over shared memory",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		runCommand(),
		wrapCommand(),
		doctorCommand(),
		reportCommand(),
	)
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error { return fmt.Errorf("%w; see %s --help", err, c.CommandPath()) })
	addCompletion(root)
	root.SetArgs(cli.RespellNP(root, os.Args[1:]))
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "shmrma:", err)
		if exit, ok := errors.AsType[launch.Exit](err); ok {
			os.Exit(exit.Code())
		}
		os.Exit(1)
	}
}
