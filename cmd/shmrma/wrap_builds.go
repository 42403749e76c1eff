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

// chooseBuild returns the build of the given name, or without one the build that fits the program.
func chooseBuild(program, name string) (mpiBuild, error) {
	folder, builds, err := mpiBuilds()
	if err != nil {
		return mpiBuild{}, err
	}
	host := hostMPI{name: strings.ToLower(strings.TrimSpace(name)), evidence: "named by --mpi"}
	if host.name == "" {
		if host, err = findHost(program); err != nil {
			return mpiBuild{}, err
		}
	}
	fitting := slices.DeleteFunc(slices.Clone(builds), func(b mpiBuild) bool { return !host.fits(b.name) })
	switch {
	case len(fitting) > 1:
		return mpiBuild{}, fmt.Errorf("cannot tell which MPI %s uses; name one of %s, as in: shmrma wrap --mpi %s %s",
			program, buildNames(fitting), fitting[0].name, shellWord(program))
	case len(fitting) == 0:
		return mpiBuild{}, fmt.Errorf("no build for %s; %s has %s.\nIn shmrma's source folder, run: %s",
			host, folder, buildNames(builds), makeCommand(host, folder))
	case !exists(folder, engineFile):
		return mpiBuild{}, fmt.Errorf("%s lacks %s.\nIn shmrma's source folder, run: %s", folder, engineFile, makeCommand(host, folder))
	case strings.Contains(folder, ":"):
		return mpiBuild{}, fmt.Errorf("the loader cannot search %s, because of the colon; install shmrma elsewhere", folder)
	}
	return fitting[0], nil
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
