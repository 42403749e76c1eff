package comm

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/launch/join"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
)

// runVariable marks the processes that Run has started.
const runVariable = "COMM_RUN_RANK"

// launched is read at the start, because Init takes the launcher's variables away.
var launched = join.Launched()

// callers holds the examples that have called Run, and "" if the program has.
var callers sync.Map

// Run starts this program again as the given number of ranks on this machine,
// placed as by `shmrma run`, and waits for them. Each of them runs the program
// up to its call of Run, then body, and exits. An error from body is printed on
// standard error, and Run's error then names the rank.
//
// If a launcher has started this process, that job decides the number of ranks,
// and Run just calls [Init] and body.
//
// A program or an Example function may call Run once. Tests use package commtest.
func Run(ranks int, body func(world *Comm) error) error {
	caller := testFunction()
	if caller != "" && !strings.HasPrefix(caller, "Example") {
		return rmaerr.New(ErrArgument, "%s called Run; tests use commtest.Run", caller)
	}
	if _, again := callers.LoadOrStore(caller, true); again {
		return rmaerr.New(ErrArgument, "a program may call Run only once")
	}
	arguments := os.Args[1:]
	switch {
	case os.Getenv(runVariable) != "":
		os.Unsetenv(runVariable)
		os.Exit(runAsRank(caller, body))
	case caller != "":
		arguments = []string{"-test.run=^" + caller + "$"}
	case launched:
		return initAndRun(body)
	}
	if _, err := settings.Load(); err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	job, err := launch.NewJob(ranks, append([]string{program}, arguments...))
	if err != nil {
		return rmaerr.New(ErrArgument, "%w", err)
	}
	for rank := range job.Ranks {
		job.Ranks[rank].Env = []string{runVariable + "=1"}
	}
	return job.RunInForeground()
}

func runAsRank(caller string, body func(*Comm) error) (status int) {
	if caller != "" {
		os.Stdout = os.NewFile(1, "/dev/stdout") // go test has captured it, for a comparison that this process never reaches
	}
	if err := initAndRun(body); job.aborted.Load() {
		return launch.FollowedAbort
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "rank %d: %v\n", job.rank, err)
		return 1
	}
	return 0
}

func initAndRun(body func(*Comm) error) error {
	world, err := Init()
	if err != nil {
		return err
	}
	return body(world)
}

// testFunction returns the name of the function that go test is running on this goroutine, if any.
// The ranks of an Example must run that one alone, and package testing tells an Example nothing, not even its name.
func testFunction() string {
	stack := make([]uintptr, 256)
	frames := runtime.CallersFrames(stack[:runtime.Callers(0, stack)])
	for callee := ""; ; {
		frame, more := frames.Next()
		if strings.HasPrefix(frame.Function, "testing.") {
			return callee[strings.LastIndex(callee, ".")+1:]
		}
		if !more {
			return ""
		}
		callee = frame.Function
	}
}
