package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	engineFile    = "libshmrma-engine.so"
	preloadFile   = "libshmrma-mpi.so"
	componentFile = "mca_osc_shmrma.so"
	shortcutFile  = "libshmrma-shortcut.so"
)

// An mpiBuild is what `make mpi` made for one MPI.
type mpiBuild struct {
	name      string // such as openmpi-4.1
	folder    string
	component bool // besides the preload library, which every build has
}

// mpiBuilds lists the builds that were made or installed with this command, and says where it looked.
func mpiBuilds() (folder string, builds []mpiBuild, err error) {
	self, err := os.Executable() // free of symbolic links
	if err != nil {
		return "", nil, err
	}
	folder = filepath.Join(self, "..", "..", "lib", "shmrma")
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return folder, nil, err
	}
	for _, entry := range entries {
		if path := filepath.Join(folder, entry.Name()); exists(path, preloadFile) {
			builds = append(builds, mpiBuild{entry.Name(), path, exists(path, componentFile)})
		}
	}
	return folder, builds, nil
}

// errCannotServe marks what is no reason to keep a program from running on its MPI alone.
var errCannotServe = errors.New("all windows are left to the host MPI")

// chooseBuild returns the build of the given name, or without one the build that fits the program.
// If only the running program can tell, the build has no name, and its preload library chooses.
func chooseBuild(program, name string) (mpiBuild, error) {
	folder, builds, err := mpiBuilds()
	if err != nil {
		return mpiBuild{}, fmt.Errorf("%w: %w", errCannotServe, err)
	}
	host := hostMPI{name: strings.ToLower(strings.TrimSpace(name)), evidence: "named by --mpi"}
	named := host.name != ""
	if !named {
		if host, err = findHost(program); err != nil {
			return mpiBuild{}, fmt.Errorf("%w: %w", errCannotServe, err)
		}
	}
	fitting := slices.DeleteFunc(slices.Clone(builds), func(b mpiBuild) bool { return !host.fits(b.name) })
	missing := func(what string) error {
		return fmt.Errorf("%s. In shmrma's source folder, run: %s", what, makeCommand(host, folder))
	}
	noBuild := missing(fmt.Sprintf("no build for %s; %s has %s", host, folder, buildNames(builds)))
	switch {
	case named && len(fitting) > 1:
		return mpiBuild{}, fmt.Errorf("--mpi %s is ambiguous; name one of %s", name, buildNames(fitting))
	case named && len(fitting) == 0:
		return mpiBuild{}, noBuild
	case !slices.ContainsFunc(builds, host.mayTake):
		err = noBuild
	case !exists(folder, engineFile):
		err = missing(folder + " lacks " + engineFile)
	case strings.Contains(folder, ":"):
		err = fmt.Errorf("the loader cannot search %s, because of the colon; install shmrma elsewhere", folder)
	case len(fitting) == 1:
		return fitting[0], nil
	case !exists(folder, preloadFile):
		err = missing(folder + " lacks " + preloadFile)
	default:
		return mpiBuild{folder: folder}, nil
	}
	return mpiBuild{}, fmt.Errorf("%w: %w", errCannotServe, err)
}

func buildNames(builds []mpiBuild) string {
	var names []string
	for _, b := range builds {
		names = append(names, b.name)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// makeCommand is the command that puts a build for the host into the folder.
func makeCommand(host hostMPI, folder string) string {
	root := filepath.Join(folder, "..", "..")
	command := "make mpi MPICC=" + shellWord(host.compiler())
	if filepath.Base(root) == "build" && exists(root, "..", "mk", "mpi.mk") {
		return command
	}
	return command + " && make install PREFIX=" + shellWord(root)
}

func shellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n\"'`$\\&|;<>()*?[]{}#~!") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}
