package meetings

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
)

const (
	roleVariable = "MEETINGS_TEST_ROLE" // its name, and arguments
	userVariable = "MEETINGS_TEST_USER"
	patience     = 3 * time.Minute
)

var must = child.Must

// roles are the programs that tests start. Each gets a name to meet at, and some numbers.
var roles = map[string]func(name string, numbers []int) error{}

func TestMain(m *testing.M) {
	words := strings.Fields(os.Getenv(roleVariable))
	if len(words) == 0 {
		os.Exit(m.Run())
	}
	if err := play(words[0], words[1], words[2:]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func play(role, name string, arguments []string) error {
	if user, err := strconv.Atoi(os.Getenv(userVariable)); err == nil {
		if err := syscall.Setuid(user); err != nil {
			return err
		}
	}
	numbers := make([]int, len(arguments))
	for i := range arguments {
		numbers[i], _ = strconv.Atoi(arguments[i])
	}
	return roles[role](name, numbers)
}

// A program is a process that plays a role, and shares no launcher with the test.
type program struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	errors bytes.Buffer
}

func start(t *testing.T, env []string, role, name string, numbers ...int) *program {
	t.Helper()
	path, err := os.Executable()
	must(t, err)
	p := &program{t: t, cmd: exec.Command(path)}
	words := fmt.Sprintf("%s=%s %s %s", roleVariable, role, name, strings.Trim(fmt.Sprint(numbers), "[]"))
	p.cmd.Env, p.cmd.Stderr = append(append(os.Environ(), words, "GORACE=atexit_sleep_ms=0"), env...), &p.errors
	p.input, err = p.cmd.StdinPipe()
	must(t, err)
	output, err := p.cmd.StdoutPipe()
	must(t, err)
	p.output = bufio.NewReader(output)
	must(t, p.cmd.Start())
	return p
}

// launch is start, for a program that is killed at the end of the test.
func launch(t *testing.T, env []string, role, name string, numbers ...int) *program {
	t.Helper()
	p := start(t, env, role, name, numbers...)
	t.Cleanup(p.kill)
	return p
}

// await waits for the program's next line, which must contain text.
func (p *program) await(text string) {
	p.t.Helper()
	if line, err := p.output.ReadString('\n'); !strings.Contains(line, text) {
		p.kill()
		p.t.Fatalf("the program said %q (%v), want %q\n%s", line, err, text, &p.errors)
	}
}

// finish ends the program's pause, if any, and waits for its success.
func (p *program) finish() {
	p.t.Helper()
	p.input.Close()
	output, _ := io.ReadAll(p.output)
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("the program: %v\n%s%s", err, output, &p.errors)
	}
}

func (p *program) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	_ = p.cmd.Wait()
}

// pause says a line, and waits for finish.
func pause(line string) {
	fmt.Println(line)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func newName() string { return "test-" + rand.Text() }

func listen(t *testing.T, users ...int) (*comm.Listener, string) {
	t.Helper()
	name := newName()
	l, err := comm.Listen(name, users...)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l, name
}

func accept(t *testing.T, l *comm.Listener) *comm.Comm {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c, err := l.Accept(ctx)
	must(t, err)
	return c
}

func dial(name string, users ...int) (*comm.Comm, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return comm.Dial(ctx, name, users...)
}

// wantLost requires an error that names a program, and no rank of this job.
func wantLost(t *testing.T, err error, p *program, name, cause string) {
	t.Helper()
	child.WantError(t, err, comm.ErrPeerLost, fmt.Sprintf("process %d, met at %q: %s", p.cmd.Process.Pid, name, cause))
	if lost, _ := errors.AsType[*comm.PeerError](err); lost == nil || lost.Rank != comm.Undefined {
		t.Fatalf("%v does not have the rank Undefined", err)
	}
}
