// Package mpibuild finds the libraries that `make mpi` has made for each MPI.
package mpibuild

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// The libraries.
const (
	EngineFile    = "libshmrma-engine.so"
	PreloadFile   = "libshmrma-mpi.so"
	ComponentFile = "mca_osc_shmrma.so"
	ShortcutFile  = "libshmrma-shortcut.so"
)

// A Build is what was made for one MPI.
type Build struct {
	Name      string // such as openmpi-4.1
	Folder    string
	Component bool // besides the preload library, which every build has
}

// List returns the builds that were made or installed with this command, and says where it looked.
func List() (folder string, builds []Build, err error) {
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
		if path := filepath.Join(folder, entry.Name()); holds(path, PreloadFile) {
			builds = append(builds, Build{entry.Name(), path, holds(path, ComponentFile)})
		}
	}
	return folder, builds, nil
}

func holds(folder, file string) bool {
	_, err := os.Stat(filepath.Join(folder, file))
	return err == nil
}
