package comm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

// programVariable turns the test binary into a user's program, whose rank of that number fails.
const programVariable = "TEST_FAILING_RANK"

func TestMain(m *testing.M) {
	failing := os.Getenv(programVariable)
	if failing == "" {
		os.Exit(m.Run())
	}
	err := comm.Run(2, func(world *comm.Comm) error {
		if err := exchange(world, 1, 1000); err != nil {
			return err
		}
		if fmt.Sprint(world.Rank()) == failing {
			return errors.New("on purpose")
		}
		fmt.Printf("rank %d of %d has %q\n", world.Rank(), world.Size(), os.Args[1:])
		return nil
	})
	if err != nil {
		fmt.Println("Run:", err)
		os.Exit(1)
	}
}

// runProgram runs the user's program behind a launcher, and wants the given status and output.
func runProgram(t *testing.T, launcher, env []string, status int, parts ...string) {
	t.Helper()
	program, err := os.Executable()
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	words := slices.Concat(launcher, []string{program, "an argument"})
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	cmd.Env = slices.Concat(os.Environ(), []string{programVariable + "=none"}, env)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(string(output), part) }) {
		t.Errorf("%q: %v; want status %d and %q in:\n%s", launcher, err, status, parts, output)
	}
}

func wantEmpty(t *testing.T, directory string) {
	t.Helper()
	if left, err := filepath.Glob(directory + "/*"); len(left) != 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestAProgramStartsItsOwnRanks(t *testing.T) {
	runProgram(t, nil, nil, 0, `rank 0 of 2 has ["an argument"]`, "rank 1 of 2")
	runProgram(t, nil, []string{programVariable + "=1"}, 1, "rank 1: on purpose", "Run: rank 1 exited with status 1")
	runProgram(t, nil, []string{"SHMRMA_SPIN=fast"}, 1, `SHMRMA_SPIN="fast"`)
	wantError(t, comm.Run(2, nil), comm.ErrArgument, "commtest")
}

func TestMPICHStartsRanks(t *testing.T) {
	mpiexec := []string{need.Program(t, "mpiexec.mpich"), "-n", "5"}
	runProgram(t, mpiexec, nil, 0, "rank 0 of 5", "rank 4 of 5")
	runProgram(t, mpiexec, []string{"SHMRMA_ROUTES=tcp", "SHMRMA_INTERFACE=lo"}, 0, "rank 0 of 5", "rank 4 of 5")
}

func TestOpenMPIStartsRanks(t *testing.T) {
	mpirun := []string{need.Program(t, "mpirun.openmpi"), "--allow-run-as-root", "--oversubscribe", "-n", "5"}
	for _, variable := range []string{"TMPDIR", "SHMRMA_RENDEZVOUS"} {
		directory := t.TempDir()
		runProgram(t, mpirun, []string{variable + "=" + directory}, 0, "rank 0 of 5", "rank 4 of 5")
		// Open MPI may leave an empty directory of its own.
		if found, _ := filepath.Glob(directory + "/ompi.*"); len(found) == 1 {
			directory = found[0]
		}
		wantEmpty(t, directory)
	}
}

// Two hosts would take ssh, so this gives each rank the variables that mpirun would.
func TestOpenMPIEnvironmentAcrossHosts(t *testing.T) {
	mpirun := ranks.Prefix("sh", "-c", `exec env -u PMI_FD OMPI_COMM_WORLD_RANK=$PMI_RANK OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2 "$@"`, "sh")
	t.Run("with_a_directory", func(t *testing.T) {
		directory := t.TempDir()
		ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
			check(t, exchange(world, 1, 1000))
			local, err := world.SplitShared()
			check(t, err)
			wantMembers(t, world, local, world.Rank()&^1, world.Rank()|1)
		}, ranks.Hosts(t, 0, 0, 1, 1), mpirun, ranks.Env("SHMRMA_RENDEZVOUS="+directory))
		wantEmpty(t, directory)
	})
	t.Run("without", func(t *testing.T) {
		ranks.Start(t, 4, func(t *testing.T) {
			_, err := comm.Init()
			wantError(t, err, comm.ErrLauncher, "SHMRMA_RENDEZVOUS")
		}, mpirun)
	})
}

func TestABrokenLaunchIsNoWorldOfOne(t *testing.T) {
	runProgram(t, nil, []string{"SLURM_STEP_NUM_TASKS=4"}, 1, "--mpi=pmi2")
	runProgram(t, nil, []string{"PMI_FD=1", "PMI_RANK=0", "PMI_SIZE=2"}, 1, `PMI_FD="1" is not an inherited socket`)
	runProgram(t, nil, []string{"PMI_FD=3", "PMI_RANK=2", "PMI_SIZE=2"}, 1, `PMI_RANK="2"`)
}

func TestOnlyAJobAcrossHostsOpensAPort(t *testing.T) {
	for name, hostOfRank := range map[string][]int{"one_host": {0, 0, 0}, "two_hosts": {0, 0, 1}} {
		t.Run(name, func(t *testing.T) {
			ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
				check(t, exchange(world, 0, 100<<10))
				sockets := 0
				for _, name := range []string{"tcp", "tcp6"} {
					table, _ := os.ReadFile("/proc/self/net/" + name) // a kernel may lack IPv6
					sockets += strings.Count(string(table), ": ")
				}
				if (sockets > 0) != (name == "two_hosts") {
					t.Errorf("this host has %d TCP sockets", sockets)
				}
				check(t, world.Barrier())
			}, ranks.Hosts(t, hostOfRank...))
		})
	}
}
