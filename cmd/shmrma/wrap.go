package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shmrma/shmrma/cmd/internal/cli"
	"github.com/shmrma/shmrma/internal/mpibuild"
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
It takes the installed build for the MPI that the program links or, for an
interpreter or a script, the MPI that launched it. That build's Open MPI
component is used if it has one, and otherwise its preload library.
If no build can serve the program, it runs on its MPI alone, and one line says why.`,
		Example: "  mpiexec -n 4 shmrma wrap ./a.out\n  mpiexec -n 4 shmrma wrap python3 program.py\n  srun -n 4 shmrma wrap --mpi mpich-4.0 ./start.sh",
		RunE: func(_ *cobra.Command, command []string) error {
			if len(command) == 0 {
				return errors.New("no program to wrap; for example: mpiexec -n 4 shmrma wrap ./a.out")
			}
			warnOfValgrind()
			return wrap(command, name, preload)
		},
	}
	cli.StartsProgram(cmd)
	flags := cmd.Flags()
	flags.StringVar(&name, "mpi", "", "`name` of the build to take, such as openmpi-4.1 or mpich")
	flags.BoolVar(&preload, "preload", false, "use the preload library even if the build has a component")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; the launcher's flags go first, as in: mpiexec -n 4 shmrma wrap ./a.out; see shmrma wrap --help", err)
	})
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
	if err := dropPreloaded(); err != nil {
		return err
	}
	switch build, err := chooseBuild(program, name); {
	case errors.Is(err, errCannotServe):
		if config.Verbose || speaksForTheJob() && !config.Disable {
			fmt.Fprintf(os.Stderr, "shmrma: %v\n", err)
		}
	case err != nil:
		return err
	default:
		if err := enable(build, preload, config.Verbose); err != nil {
			return err
		}
	}
	return fmt.Errorf("cannot run %s: %w", program, syscall.Exec(program, command, os.Environ()))
}

// speaksForTheJob picks one of the ranks, which all have the same to say.
func speaksForTheJob() bool {
	return cmp.Or(os.Getenv("OMPI_COMM_WORLD_RANK"), os.Getenv("PMIX_RANK"), os.Getenv("PMI_RANK"), os.Getenv("SLURM_PROCID"), "0") == "0"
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

// dropPreloaded takes back what the module file or an outer wrap has chosen.
func dropPreloaded() error {
	libraries := strings.FieldsFunc(os.Getenv("LD_PRELOAD"), func(r rune) bool { return r == ':' || r == ' ' })
	others := slices.DeleteFunc(libraries, func(library string) bool {
		return filepath.Base(library) == mpibuild.PreloadFile || filepath.Base(library) == mpibuild.ShortcutFile
	})
	if len(others) == 0 {
		return os.Unsetenv("LD_PRELOAD")
	}
	return os.Setenv("LD_PRELOAD", strings.Join(others, ":"))
}

func enable(b mpibuild.Build, preload, verbose bool) error {
	// The library says this too, unless the program has default options of its own.
	err := os.Setenv("ASAN_OPTIONS", "verify_asan_link_order=0:"+os.Getenv("ASAN_OPTIONS"))
	front, file, proviso := "preload library", mpibuild.PreloadFile, ""
	if b.Component && !preload {
		front, file, err = "component", mpibuild.ShortcutFile, errors.Join(err, enableComponent(b))
		proviso = ", unless the MCA parameter osc excludes it"
	}
	if verbose {
		fmt.Fprintf(os.Stderr, "shmrma wrap: using the %s in %s%s\n", front, b.Folder, proviso)
	}
	return errors.Join(err, preloadLibrary(b, file))
}

// preloadLibrary puts the library last, so that even a profiler that looks the next one up with dlsym reaches it.
func preloadLibrary(b mpibuild.Build, file string) error {
	library := filepath.Join(b.Folder, file)
	if strings.Contains(library, " ") { // a separator in LD_PRELOAD, but not in the search path
		library = file
		if err := os.Setenv("LD_LIBRARY_PATH", joinList(":", b.Folder, os.Getenv("LD_LIBRARY_PATH"))); err != nil {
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
