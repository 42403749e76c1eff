package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/shmrma/shmrma/internal/mpibuild"
)

// enableComponent shows the component to ompi_info, and lets the MCA parameter osc name it.
// If a list there leaves it out, the component enters itself at the first window.
func enableComponent(b mpibuild.Build) error {
	const (
		path, pathOfPMIx = "OMPI_MCA_mca_base_component_path", "PMIX_MCA_mca_base_component_path"
		defaults         = "SYS_DEFAULT:USER_DEFAULT" // Open MPI puts its own folders for these words
	)
	// Without its mpiexec, Open MPI 5 copies the path to PMIx, which warns of each file there.
	// An empty variable prevents the copy, and adds nothing to PMIx's own path.
	if !strings.HasPrefix(b.Name, "openmpi-4.") {
		if err := os.Setenv(pathOfPMIx, os.Getenv(pathOfPMIx)); err != nil {
			return err
		}
	}
	return os.Setenv(path, joinList(":", b.Folder, cmp.Or(os.Getenv(path), defaults)))
}
