package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	probeFile = "shmrma-probe"
	// probeTime allows for the start of a large job. It ends the wait for ranks that run no doctor.
	probeTime = 5 * time.Minute
)

// launchedByMPI tells whether this process is a rank that may call MPI_Init. A shell that srun has started is none.
func launchedByMPI() bool {
	tasks := os.Getenv("SLURM_STEP_NUM_TASKS")
	return localRank() != "" && (os.Getenv("SLURM_LOCALID") == "" || launchingHost().name != "" || tasks != "" && tasks != "1")
}

func localRank() string {
	return cmp.Or(os.Getenv("OMPI_COMM_WORLD_LOCAL_RANK"), os.Getenv("MPI_LOCALRANKID"), os.Getenv("PALS_LOCAL_RANKID"), os.Getenv("SLURM_LOCALID"))
}

// errNoProbe is no fault of the machine's.
var errNoProbe = errors.New("not tried")

// runProbe has a real MPI program take this rank's place in the job, and returns what that printed.
func runProbe(ctx context.Context, name string, preload bool) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	build, err := chooseBuild(self, name)
	if err != nil {
		return "", fmt.Errorf("%w: %w", errNoProbe, err)
	}
	if !exists(build.folder, probeFile) {
		return "", fmt.Errorf("%w: %s has no %s; run make mpi again", errNoProbe, build.folder, probeFile)
	}
	line := []string{filepath.Join(build.folder, probeFile)}
	// Under a site's module, a program gets the engine without wrap.
	if !strings.Contains(os.Getenv("LD_PRELOAD"), preloadFile) {
		line = []string{self, "wrap", "--mpi", build.name, fmt.Sprint("--preload=", preload), line[0]}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	probe := exec.CommandContext(ctx, line[0], line[1:]...)
	probe.Env = append(os.Environ(), "SHMRMA_VERBOSE=1", "OMPI_MCA_osc_shmrma_verbose=1", "SHMRMA_REPORT=0", "SHMRMA_REPORT_JSON=")
	probe.WaitDelay = time.Second // a daemon of the MPI's may keep the pipe
	output, err := probe.CombinedOutput()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return string(output), fmt.Errorf("an MPI program fails on this rank (%w):\n%s", cmp.Or(ctx.Err(), err), output)
	}
	return string(output), nil
}
