package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/shmrma/shmrma/internal/mpibuild"
)

// errCannotServe marks what is no reason to keep a program from running on its MPI alone.
var errCannotServe = errors.New("all windows are left to the host MPI")

// chooseBuild returns the build of the given name, or without one the build that fits the program.
func chooseBuild(program, name string) (mpibuild.Build, error) {
	if strings.TrimSpace(name) != "" {
		return buildFor(hostMPI{}, name)
	}
	host, err := findHost(program)
	if err != nil {
		return mpibuild.Build{}, fmt.Errorf("%w: %w", errCannotServe, err)
	}
	return buildFor(host, name)
}

// buildFor prefers the name, if there is one, to the host. If only the running program
// can tell, the build has no name, and its preload library chooses.
func buildFor(host hostMPI, name string) (mpibuild.Build, error) {
	folder, builds, err := mpibuild.List()
	if err != nil {
		return mpibuild.Build{}, fmt.Errorf("%w: %w", errCannotServe, err)
	}
	named := strings.TrimSpace(name) != ""
	if named {
		host = hostMPI{name: strings.ToLower(strings.TrimSpace(name)), evidence: "named by --mpi"}
	}
	fitting := slices.DeleteFunc(slices.Clone(builds), func(b mpibuild.Build) bool { return !host.fits(b.Name) })
	missing := func(what string) error {
		return fmt.Errorf("%s. In shmrma's source folder, run: %s", what, makeCommand(host, folder))
	}
	noBuild := missing(fmt.Sprintf("no build for %s; %s has %s", host, folder, buildNames(builds)))
	switch {
	case named && len(fitting) > 1:
		return mpibuild.Build{}, fmt.Errorf("--mpi %s is ambiguous; name one of %s", name, buildNames(fitting))
	case named && len(fitting) == 0:
		return mpibuild.Build{}, noBuild
	case !slices.ContainsFunc(builds, host.mayTake):
		err = noBuild
	case !exists(folder, mpibuild.EngineFile):
		err = missing(folder + " lacks " + mpibuild.EngineFile)
	case strings.Contains(folder, ":"):
		err = fmt.Errorf("the loader cannot search %s, because of the colon; install shmrma elsewhere", folder)
	case len(fitting) == 1:
		return fitting[0], nil
	case !exists(folder, mpibuild.PreloadFile):
		err = missing(folder + " lacks " + mpibuild.PreloadFile)
	default:
		return mpibuild.Build{Folder: folder}, nil
	}
	return mpibuild.Build{}, fmt.Errorf("%w: %w", errCannotServe, err)
}

func namesOf(builds []mpibuild.Build) (names []string) {
	for _, b := range builds {
		names = append(names, b.Name)
	}
	return names
}

func buildNames(builds []mpibuild.Build) string {
	return cmp.Or(strings.Join(namesOf(builds), ", "), "none")
}

// makeCommand is the command that puts a build for the host into the folder.
func makeCommand(host hostMPI, folder string) string {
	root := filepath.Join(folder, "..", "..")
	compiler, prefix := "MPICC="+shellquote.Join(host.compiler()), "PREFIX="+shellquote.Join(root)
	switch {
	case filepath.Base(root) == "build" && exists(root, "..", "mk", "mpi.mk"):
		return "make mpi " + compiler
	case exists(root, "src", "mk", "mpi.mk"): // an unpacked archive
		return "make -C " + shellquote.Join(filepath.Join(root, "src")) + " mpi install " + compiler + " " + prefix
	default:
		return "make mpi " + compiler + " && make install " + prefix
	}
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}
