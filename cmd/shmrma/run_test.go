package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/topology"
)

// asCommand makes the test binary behave as shmrma.
const asCommand = "TEST_AS_SHMRMA"

func init() {
	if os.Getenv(asCommand) != "" {
		os.Unsetenv(asCommand)
		main()
		os.Exit(0)
	}
}

// A runningJob is `shmrma run`, with the output that it and its ranks share.
type runningJob struct {
	*exec.Cmd
	t      *testing.T
	output *bufio.Reader
}

func startRun(t *testing.T, flags string, command ...string) runningJob {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	t.Cleanup(func() { r.Close() })
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", slices.Concat([]string{"run"}, strings.Fields(flags), command)...)
	cmd.Env = append(os.Environ(), asCommand+"=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("typed\n"), w, w
	if err := r.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return runningJob{cmd, t, bufio.NewReader(r)}
}

func (j runningJob) awaitLines(n int) {
	j.t.Helper()
	for range n {
		if _, err := j.output.ReadString('\n'); err != nil {
			j.t.Fatal(err)
		}
	}
}

// expect reads to the end of the output, which only comes once every process of the job is gone.
func (j runningJob) expect(code int, parts ...string) {
	j.t.Helper()
	output, err := io.ReadAll(j.output)
	if err != nil {
		j.t.Fatalf("a process of the job lives on: %v\n%s", err, output)
	}
	if err := j.Wait(); j.ProcessState.ExitCode() != code {
		j.t.Errorf("ended with %v, want status %d\n%s", err, code, output)
	}
	for _, part := range parts {
		if !strings.Contains(string(output), part) {
			j.t.Errorf("no %q in the output:\n%s", part, output)
		}
	}
}

func (j runningJob) send(s syscall.Signal) {
	j.t.Helper()
	if err := j.Process.Signal(s); err != nil {
		j.t.Fatal(err)
	}
}

func TestRunForwardsArgumentsInputAndOutput(t *testing.T) {
	startRun(t, "-n 2", "sh", "-c", `echo "$PMI_RANK of $PMI_SIZE [$0] [$1] [$(cat)]"; echo "complaint $PMI_RANK" >&2`, "-n", "$HOME *").
		expect(0, "0 of 2 [-n] [$HOME *] [typed]\n", "1 of 2 [-n] [$HOME *] []\n", "complaint 1\n")
}

func TestRunTakesMpirunsFlag(t *testing.T) {
	startRun(t, "-np 2", "sh", "-c", `echo "$PMI_RANK of $PMI_SIZE [$0] [$1]"`, "-np", "3").expect(0, "0 of 2 [-np] [3]\n", "1 of 2 [-np] [3]\n")
}

func TestRunBindsInsideTheAllowedCPUs(t *testing.T) {
	cpus, err := topology.AllowedCPUs()
	if err != nil {
		t.Fatal(err)
	}
	show := []string{"grep", "Cpus_allowed_list", "/proc/self/status"}
	inherited, err := exec.Command(show[0], show[1:]...).Output()
	if err != nil {
		t.Fatal(err)
	}
	var each []string
	for _, cpu := range cpus {
		each = append(each, fmt.Sprintf("\t%d\n", cpu))
	}
	startRun(t, fmt.Sprint("--bind Spread -n ", len(cpus)), show...).expect(0, each...)
	startRun(t, "--bind none -n 1", show...).expect(0, string(inherited))
}

func TestRunReportsTheRankThatFailed(t *testing.T) {
	startRun(t, "-n 3 --grace 1m", "sh", "-c", `[ $PMI_RANK = 1 ] && exit 7; sleep 0.2; echo finished $PMI_RANK`).
		expect(7, "rank 1 exited with status 7", "finished 0", "finished 2")
	startRun(t, "-n 3 --grace 10ms", "sh", "-c", `[ $PMI_RANK = 2 ] && kill -TERM $$; sleep 100`).
		expect(128+15, "rank 2 died of signal 15")
}

func TestRunForwardsSignals(t *testing.T) {
	job := startRun(t, "-n 2", "sh", "-c", `trap 'echo caught $PMI_RANK; exit 0' USR1; echo ready; while :; do sleep 0.05; done`)
	job.awaitLines(2)
	job.send(syscall.SIGUSR1)
	job.expect(0, "caught 0", "caught 1")
}

func TestRunLeavesNoOrphan(t *testing.T) {
	startRun(t, "-n 2", "sh", "-c", "sleep 100 &").expect(0)

	job := startRun(t, "-n 2", "sh", "-c", "sleep 100 & sleep 0.2; echo ready; wait")
	job.awaitLines(2)
	job.send(syscall.SIGKILL)
	job.expect(-1)
}

func TestRunRefusesBadInput(t *testing.T) {
	for flags, message := range map[string]string{
		"true":                     `"ranks" not set`,
		"-n 2":                     "no program",
		"-n 0 true":                "0 ranks; expected 1 to 4096",
		"-n 5000 true":             "5000 ranks",
		"-n 2 --bind socket true":  "compact, spread or none",
		"-n 2 --cores 100000 true": "100000 cores each",
		"-n 2 --cores 0 true":      "--cores 0",
		"-n 2 ./no-such-program":   "./no-such-program",
	} {
		startRun(t, flags).expect(1, message)
	}
	t.Setenv("SHMRMA_ROUTE", "cma")
	startRun(t, "-n 2 true").expect(1, "unknown variable SHMRMA_ROUTE")
}

func TestRunKillsOnASecondInterrupt(t *testing.T) {
	// A shell makes its background jobs ignore interrupts, and children would inherit that.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	job := startRun(t, "-n 2", "sh", "-c", `trap 'echo ignored' INT; echo ready; while :; do sleep 0.05; done`)
	job.awaitLines(2)
	first := time.Now()
	job.send(syscall.SIGINT)
	job.awaitLines(2)
	job.send(syscall.SIGINT)
	job.expect(128+int(syscall.SIGKILL), "was ended")
	if had := time.Since(first); had < time.Second {
		t.Errorf("the ranks had %v to act on the first interrupt", had)
	}
}
