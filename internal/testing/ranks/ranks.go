// Package ranks runs the body of a test as several real processes.
//
//	func TestRing(t *testing.T) {
//		ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) { ... }, ranks.Env("SHMRMA_ROUTES=cma"))
//	}
//
// Each rank is the test binary, started again for just the calling test or
// subtest. So code before Run is executed by the test and again by every rank
// (pass a directory or a seed through [Env]), and code after it by the test alone.
// A test may call Run several times; a rank passes over the calls before its
// own, which return an empty result, so give a call whose result you check a
// subtest of its own.
package ranks

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/launch"
)

const (
	callVariable = "RANKS_TEST_CALL" // names the call of Run that a process is a rank of
	skipMark     = "ranks: skipped\n"
)

// calls counts the calls of Run by each test.
var calls sync.Map

// A Result holds what each rank printed and how it ended, both by rank.
type Result struct {
	Output []string
	Exits  []launch.Exit
}

// Inside reports whether this process is a rank rather than the test that started it.
func Inside() bool { return os.Getenv(callVariable) != "" }

// Run runs body in n processes. It ends the test as failed, with their output,
// if one fails or hangs, and as skipped if one skips. A rank exits as soon as
// its body returns, without waiting for the others.
func Run(t *testing.T, n int, body func(t *testing.T, world *comm.Comm), options ...Option) Result {
	t.Helper()
	return Start(t, n, func(t *testing.T) {
		world, err := comm.Init()
		if err != nil {
			t.Fatal(err)
		}
		body(t, world)
	}, options...)
}

// Start is like [Run], but leaves it to the body to call comm.Init, so that it
// can first install a seccomp filter or lower a limit.
func Start(t *testing.T, n int, body func(t *testing.T), options ...Option) Result {
	t.Helper()
	count, loaded := calls.LoadOrStore(t, new(int))
	if !loaded {
		t.Cleanup(func() { calls.Delete(t) })
	}
	*count.(*int)++
	call := fmt.Sprint(t.Name(), " ", *count.(*int))
	if !Inside() {
		return supervise(t, n, call, options)
	}
	if os.Getenv(callVariable) == call {
		serve(t, body)
		t.SkipNow() // the rest of the test is not for ranks
	}
	return Result{}
}

func serve(t *testing.T, body func(*testing.T)) {
	defer func() {
		if t.Skipped() && !t.Failed() {
			fmt.Print(skipMark)
		}
	}()
	fmt.Print(enterMark(os.Getenv(callVariable)))
	body(t)
}

func enterMark(call string) string { return "ranks: entering " + call + "\n" }

func supervise(t *testing.T, n int, call string, options []Option) Result {
	t.Helper()
	job, err := launch.NewJob(n, nil)
	check(t, err)
	job.Placement = launch.Unbound // other tests are running too
	p := &plan{job: job, timeout: 5 * time.Minute}
	for rank := range job.Ranks {
		output, err := os.CreateTemp("", "rank")
		check(t, err)
		defer output.Close()
		check(t, os.Remove(output.Name()))
		job.Ranks[rank] = launch.Rank{Output: output, Env: []string{callVariable + "=" + call, "GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE")}}
	}
	for _, option := range options {
		option.apply(p)
	}
	p.setCommand(t)
	exits, hung := p.run(t)

	result := Result{Output: make([]string, n), Exits: make([]launch.Exit, n)}
	var transcript strings.Builder
	for _, exit := range exits {
		output, err := os.ReadFile(fmt.Sprint("/proc/self/fd/", job.Ranks[exit.Rank].Output.Fd()))
		check(t, err)
		result.Output[exit.Rank], result.Exits[exit.Rank] = string(output), exit
		fmt.Fprintf(&transcript, "\n%v%s", exit, quote(string(output), call))
	}
	problem := p.judge(result, call)
	switch {
	case strings.Contains(strings.Join(result.Output, ""), skipMark):
		t.Skipf("a rank skipped the test:%s", &transcript)
	case hung:
		t.Fatalf("the ranks were still running after %v:%s", p.timeout, &transcript)
	case problem != "":
		t.Fatalf("%s:%s", problem, &transcript)
	}
	t.Logf("%d ranks passed:%s", n, &transcript)
	return result
}

func (p *plan) setCommand(t *testing.T) {
	t.Helper()
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	program, err := os.Executable()
	check(t, err)
	p.job.Command = []string{program, "-test.v", "-test.run=" + strings.Join(levels, "/"), fmt.Sprint("-test.short=", testing.Short())}
	p.job.Command = append(p.job.Command, p.flags...)
	if !p.confined {
		p.job.Command = append(p.job.Command, "-test.gocoverdir="+flag.Lookup("test.gocoverdir").Value.String())
		return
	}
	// Another user cannot enter the directory of a test binary, but can run a descriptor.
	binary, err := os.Open(program)
	check(t, err)
	t.Cleanup(func() { binary.Close() })
	p.job.Command[0] = fmt.Sprint("/proc/self/fd/", launch.FirstFile)
	for rank := range p.job.Ranks {
		p.job.Ranks[rank].Files = []*os.File{binary}
		p.job.Ranks[rank].Env = append(p.job.Ranks[rank].Env, "GOCOVERDIR=")
	}
}

// run asks ranks that hang for their stacks before it kills them.
func (p *plan) run(t *testing.T) (exits launch.Exits, hung bool) {
	t.Helper()
	const timeToDump = 5 * time.Second
	if deadline, ok := t.Deadline(); ok {
		p.timeout = min(p.timeout, time.Until(deadline)*9/10)
	}
	if p.victims != nil {
		p.job.Grace = p.timeout + timeToDump
	}
	signals := make(chan os.Signal, 1)
	p.job.Signals = signals
	watchdog := time.AfterFunc(p.timeout, func() { signals <- syscall.SIGQUIT })
	ctx, cancel := context.WithTimeout(context.Background(), p.timeout+timeToDump)
	defer cancel()
	exits, err := p.job.Run(ctx)
	hung = !watchdog.Stop()
	check(t, err)
	return exits, hung
}

// judge returns what is wrong with the way the ranks ended, if anything is.
func (p *plan) judge(result Result, call string) (problem string) {
	for rank, exit := range result.Exits {
		victim := slices.Contains(p.victims, rank)
		switch {
		case victim && (exit.Ended || exit.Code() != 128+int(syscall.SIGKILL)):
			problem = cmp.Or(problem, fmt.Sprintf("rank %d was to die of SIGKILL", rank))
		case !victim && exit.Code() != 0:
			problem = cmp.Or(problem, fmt.Sprintf("rank %d failed", rank))
		case !strings.Contains(result.Output[rank], enterMark(call)):
			problem = cmp.Or(problem, fmt.Sprintf("rank %d never reached the body: the test's name and calls must not vary between runs", rank))
		}
	}
	return problem
}

// framing matches the lines by which a passing rank says nothing new.
var framing = regexp.MustCompile(`(?m)^(=== (RUN|NAME|PAUSE|CONT) .*|\s*--- (PASS|SKIP): .*|PASS)\n`)

// quote marks each line, so that no tool takes a rank's verdicts for the test's own.
func quote(output, call string) string {
	var quoted strings.Builder
	for line := range strings.Lines(framing.ReplaceAllString(strings.Replace(output, enterMark(call), "", 1), "")) {
		quoted.WriteString("\n| " + strings.TrimSuffix(line, "\n"))
	}
	return quoted.String()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
