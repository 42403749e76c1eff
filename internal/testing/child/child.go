// Package child runs part of a test in a second process, for the packages that
// lie below ranks and communicators.
package child

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

const (
	variable = "TEST_CHILD_OF"
	finished = "the child's part has ended"
)

// A Process is the second process, with a connection to it.
type Process struct {
	Conn
	Cmd    *exec.Cmd
	output bytes.Buffer
}

// A Conn is one end of the connection. Its own methods end the test on an error.
type Conn struct {
	*net.UnixConn
	t testing.TB
}

// Start runs the calling test again in a new process, where this call runs body
// and ends the test. So a test calls it once, and before anything else.
func Start(t testing.TB, body func(parent Conn), options ...func(*exec.Cmd)) *Process {
	t.Helper()
	if os.Getenv(variable) == t.Name() {
		body(connect(t, os.NewFile(3, "parent")))
		t.Skip(finished)
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	Must(t, err)
	theirs := os.NewFile(uintptr(pair[1]), "parent")
	defer theirs.Close()
	p := &Process{Conn: connect(t, os.NewFile(uintptr(pair[0]), "child"))}
	program, err := os.Executable()
	Must(t, err)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	p.Cmd = exec.Command(program, "-test.run="+pattern, "-test.v", "-test.timeout=10m", "-test.short="+strconv.FormatBool(testing.Short()))
	p.Cmd.Env = append(os.Environ(), variable+"="+t.Name(), "GORACE=atexit_sleep_ms=0")
	p.Cmd.ExtraFiles = []*os.File{theirs}
	p.Cmd.Stdout, p.Cmd.Stderr = &p.output, &p.output
	for _, option := range options {
		option(p.Cmd)
	}
	Must(t, p.Cmd.Start())
	t.Cleanup(func() {
		if p.Cmd.ProcessState == nil {
			p.Kill()
			if t.Failed() {
				t.Logf("child:\n%s", &p.output)
			}
		}
	})
	return p
}

// Run runs body in a process of its own, for tests that change or measure the whole process.
func Run(t testing.TB, body func(), options ...func(*exec.Cmd)) {
	t.Helper()
	Start(t, func(Conn) { body() }, options...).Wait()
}

// Wait hangs up, waits for the process, and fails or skips the test if it did.
func (p *Process) Wait() {
	p.t.Helper()
	p.Close()
	if err := p.Cmd.Wait(); err != nil {
		p.t.Fatalf("child: %v\n%s", err, &p.output)
	}
	if output := p.output.String(); !strings.Contains(output, finished) {
		if !strings.Contains(output, "--- SKIP") {
			p.t.Fatalf("the child did not run its part:\n%s", output)
		}
		p.t.Skip(output)
	}
}

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // It may have exited.
	_ = p.Cmd.Wait()
}

func connect(t testing.TB, socket *os.File) Conn {
	defer socket.Close()
	c, err := net.FileConn(socket)
	Must(t, err)
	t.Cleanup(func() { c.Close() })
	return Conn{c.(*net.UnixConn), t}
}

// Tell sends a number, which also serves as a signal.
func (c Conn) Tell(n uintptr) {
	c.t.Helper()
	Must(c.t, binary.Write(c, binary.NativeEndian, uint64(n)))
}

// Hear waits for the other side's Tell.
func (c Conn) Hear() uintptr {
	c.t.Helper()
	var n uint64
	Must(c.t, binary.Read(c, binary.NativeEndian, &n))
	return uintptr(n)
}

// AwaitHangup returns when the other side has closed the connection.
func (c Conn) AwaitHangup() { _, _ = c.Read(make([]byte, 1)) }

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// Descriptors counts this process's open descriptors.
func Descriptors(t testing.TB) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	Must(t, err)
	return len(entries)
}

// Limit lowers a soft resource limit until the returned function is called.
func Limit(t testing.TB, resource int, value uint64) (restore func()) {
	t.Helper()
	var before syscall.Rlimit
	Must(t, syscall.Getrlimit(resource, &before))
	Must(t, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: value, Max: before.Max}))
	return func() { Must(t, syscall.Setrlimit(resource, &before)) }
}

// Unprivileged makes the superuser's process an ordinary user's, and not dumpable.
func Unprivileged(t testing.TB) {
	t.Helper()
	if os.Geteuid() == 0 {
		const nobody = 65534
		Must(t, syscall.Setuid(nobody))
	}
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno != 0 {
		t.Fatal(errno)
	}
}

// WantError fails the test unless err matches the sentinel and mentions the cause.
func WantError(t testing.TB, err, sentinel error, cause string) {
	t.Helper()
	if !errors.Is(err, sentinel) || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got error %q, want %q mentioning %q", err, sentinel, cause)
	}
}

// ExhaustDescriptors lowers the limit of descriptors, and takes all that are free below it.
func ExhaustDescriptors(t testing.TB, limit int) (taken []int, raise func()) {
	raise = Limit(t, syscall.RLIMIT_NOFILE, uint64(limit))
	// One failed Dup proves nothing: a listener's Accept reserves a number for a moment.
	for fd := range limit {
		for syscall.Fstat(fd, new(syscall.Stat_t)) != nil {
			if duplicate, err := syscall.Dup(1); err == nil {
				taken = append(taken, duplicate)
			}
		}
	}
	return taken, raise
}
