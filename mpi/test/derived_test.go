package test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
)

// testMissingName gives MPICH the flaw of Intel MPI 2021.13, which has MPI_Accumulate_c but no PMPI_Accumulate_c.
func (h host) testMissingName(t *testing.T) {
	const soname = "libmpich.so.12"
	library, err := os.ReadFile(strings.TrimSpace(succeed(t, nil, h.mpicc, "-print-file-name="+soname)))
	child.Must(t, err)
	at := bytes.Index(library, []byte("\x00PMPI_Accumulate_c\x00")) // the table of names comes first
	if at < 0 {
		t.Fatal("MPICH has no PMPI_Accumulate_c")
	}
	library[at+1] = 'X'
	folder := t.TempDir()
	child.Must(t, os.WriteFile(filepath.Join(folder, soname), library, 0o644))
	h.run(t, cRun{"accumulate_c", 2, "LD_LIBRARY_PATH=" + folder, "large_count_calls"})
}
