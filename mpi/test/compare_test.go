package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
)

// testCompare has the engine both preloaded, as by the module file, and disabled. Neither may reach the wrong run.
func (h host) testCompare(t *testing.T) {
	prefix, folder := filepath.Join(h.shmrma, "../.."), filepath.Join(t.TempDir(), "a folder")
	child.Must(t, os.Mkdir(folder, 0o700))
	output := succeed(t, []string{"LD_PRELOAD=" + prefix + "/lib/shmrma/libshmrma-mpi.so", "SHMRMA_DISABLE=1"},
		prefix+"/bin/shmbench", "compare", "--mpicc", h.mpicc, "--launcher", strings.Join(h.mpiexec, " "), "--dir", folder,
		"--flavor", "allocate", "--rounds", "1", "--time-limit", "4m", "--format", "json", "put_8B")
	var report struct {
		Machine struct{ MPI, Sets string }
		Results []struct {
			Subject, Route string
			Nanoseconds    float64
		}
	}
	child.Must(t, json.Unmarshal([]byte(output), &report))
	timed := ""
	for _, r := range report.Results {
		if r.Nanoseconds > 0 {
			timed += r.Subject + ":" + r.Route + " "
		}
	}
	if timed != "peer: go:shm mpi:shm " || !strings.Contains(report.Machine.MPI, "MPI") || strings.Contains(output, "launcher preloads") {
		t.Errorf("it timed %q:\n%s", timed, output)
	}
	wantIn(t, report.Machine.Sets, "LD_PRELOAD without", "SHMRMA_DISABLE=0")
}
