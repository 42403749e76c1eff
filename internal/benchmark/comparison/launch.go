package comparison

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// grace is how long a launcher may take to end its ranks.
const grace = 5 * time.Second

// A command is a compiler or a launcher to run.
type command struct {
	words       []string
	environment []string
	folder      string
	limit       time.Duration
	mark        string // an entry in the environment of its ranks, and of no other process

	// read gets each line of both streams. Progress restarts the limit, and an error ends the command.
	read func(line string) (progress bool, err error)
}

// A failure is a command's bad end, with what it has printed.
type failure struct {
	cause  error
	output []string
}

func (f *failure) Error() string { return f.cause.Error() + gist(f.output) }
func (f *failure) Unwrap() error { return f.cause }

// inFull is for errors that end the comparison, where a table's width does not matter.
func inFull(err error) error {
	f, ok := errors.AsType[*failure](err)
	if !ok || len(f.output) == 0 {
		return err
	}
	return fmt.Errorf("%w\n  %s", f.cause, strings.Join(f.output[:min(len(f.output), 20)], "\n  "))
}

var (
	// routine matches rules, and what the peers and a verbose engine print when all is well.
	routine = regexp.MustCompile(`^[-=*\s]*$|peer: |\b[a-z]+,\w+,[\d.]+$|shmrma wrap: using|shmrma: rank \d+: (window |adopted )`)
	telling = regexp.MustCompile(`(?i)wrong data|shmrma: |shmbench: |MPI_ERR|error|signal|assert|fail`)
)

// gist quotes the output from the first line that seems to name a cause.
func gist(output []string) string {
	const longest = 240
	if len(output) == 0 {
		return ""
	}
	first := max(0, slices.IndexFunc(output, telling.MatchString))
	text := []rune(strings.Join(strings.Fields(strings.Join(output[first:], " ")), " "))
	if len(text) > longest {
		return ": " + string(text[:longest]) + "..."
	}
	return ": " + string(text)
}

// run returns the standard output. However the command ends, no rank of it is left on this node.
func (c command) run(parent context.Context) (string, error) {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	timer := time.AfterFunc(c.limit, func() { cancel(fmt.Errorf("no result within %v", c.limit)) })
	defer timer.Stop()

	lines := make(chan string)
	stdout, stderr := &lineWriter{lines: lines}, &lineWriter{lines: lines}
	cmd := exec.CommandContext(ctx, c.words[0], c.words[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = c.environment, c.folder, stdout, stderr
	// Its own group keeps Ctrl-C from it: a launcher that gets a second signal may leave its ranks.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel, cmd.WaitDelay = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }, grace

	var ended error
	go func() {
		ended = cmd.Run()
		_, _ = stdout.Write([]byte("\n")) // completes the last lines, and cannot fail
		_, _ = stderr.Write([]byte("\n"))
		close(lines)
	}()
	var output []string
	for line := range lines {
		if ctx.Err() != nil { // the launcher's words on being stopped explain nothing
			continue
		}
		if !routine.MatchString(line) {
			output = append(output, strings.TrimSpace(line))
		}
		if c.read == nil {
			continue
		}
		if progress, err := c.read(line); err != nil {
			cancel(err)
			output = nil
		} else if progress {
			timer.Reset(c.limit)
		}
	}
	if errors.Is(ended, exec.ErrWaitDelay) { // a daemon of the MPI's has kept the pipe
		ended = nil
	}
	err := cmp.Or(context.Cause(ctx), ended)
	killMarked(c.mark)
	if err != nil {
		return "", &failure{err, output}
	}
	return stdout.all.String(), nil
}

// A lineWriter passes on whole lines, and keeps them too.
type lineWriter struct {
	lines  chan<- string
	all    bytes.Buffer
	passed int
}

func (w *lineWriter) Write(text []byte) (int, error) {
	w.all.Write(text)
	for {
		length, line, _ := bufio.ScanLines(w.all.Bytes()[w.passed:], false) // it has no errors
		if length == 0 {
			return len(text), nil
		}
		w.passed += length
		w.lines <- string(line)
	}
}

// killMarked ends the ranks that a launcher has left. They have process groups of their own.
func killMarked(mark string) {
	for found, deadline := mark != "", time.Now().Add(grace); found && time.Now().Before(deadline); {
		found = false
		paths, _ := filepath.Glob("/proc/[0-9]*/environ") // the pattern is valid
		for _, path := range paths {
			environment, _ := os.ReadFile(path) // empty if the process has ended, or is another user's
			if slices.Contains(strings.Split(string(environment), "\x00"), mark) {
				pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
				found = syscall.Kill(pid, syscall.SIGKILL) == nil || found
			}
		}
		if found {
			time.Sleep(10 * time.Millisecond)
		}
	}
}
