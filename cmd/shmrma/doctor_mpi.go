package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shmrma/shmrma/internal/mpibuild"
)

const (
	probeFile = "shmrma-probe"
	// debianSuffix marks the ready-made probe for libmpich.so.12, which is Debian's name for libmpi.so.12.
	debianSuffix = "-libmpich"
	// probeTime allows for the start of a large job. It ends the wait for ranks that run no doctor.
	probeTime = 5 * time.Minute
	// loaderFailed is the exit status of a program that lacks a library.
	loaderFailed = 127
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
	program, libraries, err := findProbe(self, name)
	if err != nil {
		return "", fmt.Errorf("%w: %w", errNoProbe, err)
	}
	output, err := startProbe(ctx, self, program, libraries, name, preload)
	if errors.Is(err, errNoProbe) && exists(program+debianSuffix) {
		if output, err := startProbe(ctx, self, program+debianSuffix, libraries, name, preload); !errors.Is(err, errNoProbe) {
			return output, err
		}
	}
	return output, err
}

func startProbe(ctx context.Context, self, program, libraries, name string, preload bool) (string, error) {
	line := []string{program}
	// Under a site's module, a program gets the engine without wrap.
	if !strings.Contains(os.Getenv("LD_PRELOAD"), mpibuild.PreloadFile) {
		line = []string{self, "wrap", "--mpi=" + name, fmt.Sprint("--preload=", preload), program}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	probe := exec.CommandContext(ctx, line[0], line[1:]...)
	probe.Env = append(os.Environ(), "SHMRMA_VERBOSE=1", "OMPI_MCA_osc_shmrma_verbose=1", "SHMRMA_REPORT=0", "SHMRMA_REPORT_JSON=",
		"LD_LIBRARY_PATH="+joinList(":", os.Getenv("LD_LIBRARY_PATH"), libraries))
	probe.WaitDelay = time.Second // a daemon of the MPI's may keep the pipe
	output, err := probe.CombinedOutput()
	if probe.ProcessState.ExitCode() == loaderFailed {
		return "", fmt.Errorf("%w: %s; put the MPI's libraries into LD_LIBRARY_PATH, or run make mpi", errNoProbe, bytes.TrimSpace(output))
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return string(output), fmt.Errorf("an MPI program fails on this rank (%w):\n%s", cmp.Or(ctx.Err(), err), output)
	}
	return string(output), nil
}

// findProbe also returns the folder of the host's libraries, if the probe was built without them.
func findProbe(self, name string) (program, libraries string, err error) {
	host, err := findHost(self)
	if err != nil {
		return "", "", err
	}
	build, err := buildFor(host, name)
	if err != nil {
		return "", "", err
	}
	if build.Name == "" {
		_, builds, _ := mpibuild.List() // buildFor has read them
		host.linked = true              // only the launcher's own MPI can join its job
		builds = slices.DeleteFunc(builds, func(b mpibuild.Build) bool { return !host.mayTake(b) })
		if len(builds) == 0 {
			return "", "", fmt.Errorf("no build for %s; run make mpi with its compiler, or name a build with --mpi", host)
		}
		if len(builds) > 1 && host.name == "" {
			return "", "", fmt.Errorf("cannot tell which MPI to try; name one of %s with --mpi", buildNames(builds))
		}
		build = builds[len(builds)-1] // a ready-made build sorts after those for one version
	}
	if !exists(build.Folder, probeFile) {
		return "", "", fmt.Errorf("%s has no %s; run make mpi again", build.Folder, probeFile)
	}
	if strings.HasSuffix(build.Name, "-abi") && host.bin != "" {
		libraries = filepath.Join(host.bin, "..", "lib")
	}
	return filepath.Join(build.Folder, probeFile), libraries, nil
}
