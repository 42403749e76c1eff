package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/internal/settings"
)

func wrapCommand() *cobra.Command {
	var (
		name    string
		preload bool
	)
	cmd := &cobra.Command{
		Use:   "wrap [flags] PROGRAM [ARGUMENT...]",
		Short: "Run one rank of an MPI program with its windows on the engine",
		Long: `Wrap becomes an unmodified MPI program, with its one-sided calls served by the engine.
It takes the build of "make mpi" for the MPI that the program links or, for an
interpreter or a script, the MPI that launched it. That build's Open MPI
component is used if it has one, and otherwise its preload library.`,
		Example: "  mpiexec -n 4 shmrma wrap ./a.out\n  mpiexec -n 4 shmrma wrap python3 program.py\n  srun -n 4 shmrma wrap --mpi mpich-4.0 ./start.sh",
		Args:    cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, command []string) error {
			if len(command) == 0 {
				return errors.New("no program to wrap; for example: mpiexec -n 4 shmrma wrap ./a.out")
			}
			return wrap(command, name, preload)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the program is the program's
	flags.StringVar(&name, "mpi", "", "`name` of the build to take, such as openmpi-4.1 or mpich")
	flags.BoolVar(&preload, "preload", false, "use the preload library even if the build has a component")
	return cmd
}

// wrap returns only on failure.
func wrap(command []string, name string, preload bool) error {
	config, err := settings.LoadHosted()
	if err != nil {
		return err
	}
	program, err := findProgram(command[0])
	if err != nil {
		return err
	}
	build, err := chooseBuild(program, name)
	if err != nil {
		return err
	}
	front := "component"
	if preload || !build.component {
		front, err = "preload library", build.preload(preloadFile)
	} else {
		err = errors.Join(build.enableComponent(), build.preload(shortcutFile))
	}
	if err != nil {
		return err
	}
	if config.Verbose {
		fmt.Fprintf(os.Stderr, "shmrma wrap: using the %s in %s\n", front, build.folder)
	}
	return fmt.Errorf("cannot run %s: %w", program, syscall.Exec(program, command, os.Environ()))
}

// findProgram searches as mpiexec does: PATH, then the working directory.
func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil && !strings.Contains(name, "/") {
		if local, err := exec.LookPath("./" + name); err == nil {
			return local, nil
		}
	}
	if errors.Is(err, exec.ErrDot) {
		return path, nil
	}
	return path, err
}

// preload puts the library last, so that a profiler or a sanitizer still sees every call.
func (b mpiBuild) preload(file string) error {
	library := filepath.Join(b.folder, file)
	if strings.Contains(library, " ") { // a separator in LD_PRELOAD, but not in the search path
		library = file
		if err := os.Setenv("LD_LIBRARY_PATH", joinList(":", b.folder, os.Getenv("LD_LIBRARY_PATH"))); err != nil {
			return err
		}
	}
	return os.Setenv("LD_PRELOAD", joinList(":", os.Getenv("LD_PRELOAD"), library))
}

// joinList joins lists, without empty or repeated entries.
func joinList(separator string, lists ...string) string {
	var entries []string
	for entry := range strings.SplitSeq(strings.Join(lists, separator), separator) {
		if entry != "" && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return strings.Join(entries, separator)
}
