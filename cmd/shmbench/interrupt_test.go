package main

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// A longRun is a sweep of hours that has printed its first row.
type longRun struct {
	t       *testing.T
	cmd     *exec.Cmd
	lines   *bufio.Reader
	printed strings.Builder
	stderr  strings.Builder
	plot    string // which also tells its processes from all others
}

func startLongRun(s shell, format string, flags ...string) *longRun {
	// A shell makes its background jobs ignore interrupts, and children would inherit that.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	r := &longRun{t: s.t, plot: filepath.Join(s.t.TempDir(), "plot.svg")}
	var sizes []string
	for size := 8; size <= 16000; size += 8 {
		sizes = append(sizes, fmt.Sprint(size))
	}
	r.cmd = s.command(append([]string{"sweep", "--batch", "2ms", "--op", "all", "--sync", "all", "--size", strings.Join(sizes, ","), "-f", format, "--plot", r.plot}, flags...)...)
	r.cmd.SysProcAttr, r.cmd.Stderr = &syscall.SysProcAttr{Setpgid: true}, &r.stderr
	pipe, err := r.cmd.StdoutPipe()
	child.Must(s.t, err)
	r.lines = bufio.NewReader(pipe)
	child.Must(s.t, r.cmd.Start())
	for line := ""; !strings.Contains(line, "shm") || strings.HasPrefix(line, "#") || strings.Contains(line, "host"); r.printed.WriteString(line) {
		if line, err = r.lines.ReadString('\n'); err != nil {
			s.t.Fatalf("no row came: %v, %v\n%s%s", err, r.cmd.Wait(), &r.printed, &r.stderr)
		}
	}
	return r
}

func (r *longRun) processes() (pids []int) {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commands {
		if words, _ := os.ReadFile(path); strings.Contains(string(words), r.plot) {
			var pid int
			_, err := fmt.Sscanf(path, "/proc/%d", &pid)
			child.Must(r.t, err)
			pids = append(pids, pid)
		}
	}
	return pids
}

// end returns the whole output and the status, once no process is left.
func (r *longRun) end() (string, int) {
	r.t.Helper()
	_, err := io.Copy(&r.printed, r.lines)
	child.Must(r.t, err)
	_ = r.cmd.Wait() // the status says more
	for limit := time.Now().Add(time.Minute); len(r.processes()) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			r.t.Fatalf("processes %v are left", r.processes())
		}
	}
	return r.printed.String(), r.cmd.ProcessState.ExitCode()
}

func (r *longRun) wantInterruptedPlot() {
	r.t.Helper()
	svg, err := os.ReadFile(r.plot)
	if err == nil {
		err = xml.Unmarshal(svg, new(struct{}))
	}
	if err != nil || !strings.Contains(string(svg), "interrupted") || !strings.Contains(string(svg), "put, flush") {
		r.t.Errorf("the plot gives %v, or lacks its curve or its mark; the status is %d\n%s", err, r.cmd.ProcessState.ExitCode(), &r.stderr)
	}
}

func (r *longRun) wantInterrupted(by syscall.Signal) string {
	r.t.Helper()
	text, status := r.end()
	r.wantInterruptedPlot()
	if status != 128+int(by) || r.stderr.Len() > 0 {
		r.t.Errorf("status %d\n%s", status, &r.stderr)
	}
	return text
}

func wantMarkedJSON(t *testing.T, text, mark string) {
	t.Helper()
	var d map[string]any
	err := json.Unmarshal([]byte(text), &d)
	if rows, _ := d["results"].([]any); err != nil || len(rows) == 0 || d[mark] != true {
		t.Errorf("%v, or no rows, or not %s:\n%s", err, mark, text)
	}
}

func TestCtrlCKeepsTheRows(t *testing.T) {
	r := startLongRun(shell{t: t}, "json", "-n", "3")
	child.Must(t, syscall.Kill(-r.cmd.Process.Pid, syscall.SIGINT))
	wantMarkedJSON(t, r.wantInterrupted(syscall.SIGINT), "interrupted")
}

func TestASignalToTheParentAloneKeepsTheRows(t *testing.T) {
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		r := startLongRun(shell{t: t}, "csv")
		child.Must(t, r.cmd.Process.Signal(s))
		text := r.wantInterrupted(s)
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comment = '#'
		if rows, err := reader.ReadAll(); err != nil || len(rows) < 2 {
			t.Errorf("%v gave %v:\n%s", s, err, text)
		}
		wantMatch(t, text, `^# interrupted: .*\n\z`)
	}
}

// Hydra passes the signal on. Its status and its own lines are not ours to choose.
func TestCtrlCUnderALauncherKeepsTheRows(t *testing.T) {
	r := startLongRun(shell{t: t, launcher: []string{need.Program(t, "mpiexec.mpich"), "-n", "2"}}, "table")
	child.Must(t, r.cmd.Process.Signal(syscall.SIGINT))
	text, _ := r.end()
	r.wantInterruptedPlot()
	wantMatch(t, text, `^8 .* shm$`, `^# interrupted: `)
}

func TestALostRankKeepsTheRows(t *testing.T) {
	r := startLongRun(shell{t: t}, "json")
	for _, pid := range r.processes() {
		if environment, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/environ")); strings.Contains(string(environment), "\x00PMI_RANK=1\x00") {
			child.Must(t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	text, status := r.end()
	if wantMarkedJSON(t, text, "failed"); status == 0 {
		t.Errorf("the status is 0\n%s", &r.stderr)
	}
}

func TestAReaderThatLeavesCostsNeitherThePlotNorTheStatus(t *testing.T) {
	reader, writer, err := os.Pipe()
	child.Must(t, err)
	defer writer.Close()
	child.Must(t, reader.Close())
	plot := filepath.Join(t.TempDir(), "plot.svg")
	var stderr strings.Builder
	cmd := shell{t: t}.command("sweep", "--op", "put,get", "--size", "8", "--plot", plot)
	cmd.Stdout, cmd.Stderr = writer, &stderr
	if err := cmd.Run(); err != nil || stderr.Len() > 0 {
		t.Errorf("%v\n%s", err, &stderr)
	}
	if svg, err := os.ReadFile(plot); err != nil || !strings.Contains(string(svg), "get, flush") {
		t.Errorf("the plot gives %v, or lacks the last curve", err)
	}
}
