package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/osc"
)

// endingVariable turns the test binary into a program whose rank 1 fails. It has
// three words: the launcher, the deferred call, and the failure.
const endingVariable = "TEST_ENDING"

func TestMain(m *testing.M) {
	words := strings.Fields(os.Getenv(endingVariable))
	if len(words) == 0 {
		os.Exit(m.Run())
	}
	var err error
	if words[0] == "launcher" { // as shmrma run
		os.Setenv(endingVariable, fmt.Sprint("rank ", words[1], " ", words[2]))
		job, _ := launch.NewJob(3, os.Args[:1])
		err = job.RunInForeground()
	} else {
		err = comm.Run(3, func(world *comm.Comm) error { return failOnRank1(world, words[1], words[2]) })
	}
	if err != nil {
		fmt.Println("main:", err)
		os.Exit(1)
	}
}

func failOnRank1(world *comm.Comm, deferred, failure string) error {
	w, _, err := osc.Allocate[int64](world, 1)
	if err != nil {
		return err
	}
	defer map[string]func() error{"Free": w.Free, "Close": w.Close}[deferred]() //nolint:errcheck // as programs defer them
	reason := errors.New("the input is bad")
	switch {
	case world.Rank() != 1 && failure == "abort":
		time.Sleep(time.Hour)
	case world.Rank() != 1:
	case failure == "panic":
		panic(reason)
	case failure == "abort":
		comm.Abort(reason)
	default:
		return reason
	}
	return world.Barrier()
}

func TestAFailingRankIsHeardAndEndsTheJob(t *testing.T) {
	program, err := os.Executable()
	must(t, err)
	for _, launcher := range []string{"Run", "launcher"} {
		for _, ending := range []string{"Close error", "Close panic", "Free error", "Free panic", "Free abort"} {
			t.Run(launcher+" "+ending, func(t *testing.T) {
				t.Parallel()
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				cmd := exec.CommandContext(ctx, program)
				cmd.Env, cmd.WaitDelay = append(os.Environ(), endingVariable+"="+launcher+" "+ending), time.Second
				output, err := cmd.CombinedOutput()
				want := []string{"the input is bad"}
				if strings.HasSuffix(ending, "abort") {
					want = []string{"rank 1 aborted the job: the input is bad", "main: rank 1 exited with status 1"}
				}
				for _, part := range want {
					if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), part) {
						t.Fatalf("%v; want status 1 and %q in:\n%s", err, part, output)
					}
				}
			})
		}
	}
}
