package main

import (
	"cmp"
	"errors"
	"os"
	"strings"
)

// enableComponent shows the component to ompi_info, and lets the MCA parameter osc name it.
func (b mpiBuild) enableComponent() error {
	const (
		openMPIs, pmixs = "OMPI_MCA_mca_base_component_path", "PMIX_MCA_mca_base_component_path"
		defaults        = "SYS_DEFAULT:USER_DEFAULT" // each library puts its own folders for these words
	)
	given := cmp.Or(os.Getenv(openMPIs), defaults)
	var err error
	if list := os.Getenv("OMPI_MCA_osc"); list != "" && !strings.HasPrefix(list, "^") {
		err = os.Setenv("OMPI_MCA_osc", joinList(",", "shmrma", list))
	}
	return errors.Join(err,
		// Unless PMIx has a path, Open MPI 5 gives it its own, and PMIx then warns of each file there.
		os.Setenv(pmixs, cmp.Or(os.Getenv(pmixs), "SYS_DEFAULT")),
		os.Setenv(openMPIs, joinList(":", b.folder, given)))
}
