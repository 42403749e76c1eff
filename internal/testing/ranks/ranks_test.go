package ranks

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// Each of these tests goes wrong on rank 1, and is run by a test binary of its own.
var mishaps = map[string]struct {
	act     func(t *testing.T)
	options []Option
	verdict string
	detail  string
}{
	"error":   {func(t *testing.T) { t.Error("wrong", "byte") }, nil, "FAIL", "wrong byte"},
	"subtest": {func(t *testing.T) { t.Run("inner", func(t *testing.T) { t.Fatal("wrong", "byte") }) }, nil, "FAIL", "wrong byte"},
	"cleanup": {func(t *testing.T) { t.Cleanup(func() { t.Error("wrong", "byte") }) }, nil, "FAIL", "wrong byte"},
	"panic":   {func(*testing.T) { panic("alarm") }, nil, "FAIL", "panic: alarm"},
	"death":   {func(*testing.T) { Die() }, nil, "FAIL", "rank 1 died of signal 9"},
	"victim":  {func(*testing.T) { Die() }, []Option{Killed(1)}, "PASS", ""},
	"spared":  {func(*testing.T) {}, []Option{Killed(1)}, "FAIL", "rank 1 was to die"},
	"hang":    {func(*testing.T) { time.Sleep(time.Hour) }, []Option{Timeout(time.Second)}, "FAIL", "still running after 1s"},
	"skip":    {func(t *testing.T) { t.Skip("no", "device") }, nil, "SKIP", "no device"},
	"absent":  {func(*testing.T) {}, []Option{Prefix("true")}, "FAIL", "never reached the body"},
}

func TestVerdicts(t *testing.T) {
	const variable = "RANKS_TEST_MISHAP"
	for name, mishap := range mishaps {
		t.Run(name, func(t *testing.T) {
			if os.Getenv(variable) != "" {
				Run(t, 2, func(t *testing.T, world *comm.Comm) {
					if world.Rank() == 1 {
						mishap.act(t)
					}
				}, mishap.options...)
				return
			}
			cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run="+t.Name())
			cmd.Env = append(os.Environ(), variable+"=1")
			output, _ := cmd.CombinedOutput()
			if !strings.Contains(string(output), "\n    --- "+mishap.verdict+": "+t.Name()) || !strings.Contains(string(output), mishap.detail) {
				t.Errorf("want %s and %q in:\n%s", mishap.verdict, mishap.detail, output)
			}
		})
	}
}

func TestEachCallRunsItsOwnBodyOnce(t *testing.T) {
	for _, name := range []string{"a", "a", "a|b (c) [d/e", "", "µ+"} {
		t.Run(name, func(t *testing.T) {
			Run(t, 1, func(*testing.T, *comm.Comm) { fmt.Println("first body") })
			result := Run(t, 2, func(t *testing.T, world *comm.Comm) {
				fmt.Println("second body", world.Rank(), os.Getenv("ROLE"))
			}, Env("ROLE=plain"), Env("ROLE=special").On(1))
			for rank, want := range []string{"second body 0 plain", "second body 1 special"} {
				if output := result.Output[rank]; !strings.Contains(output, want) || strings.Count(output, " body") != 1 {
					t.Errorf("want only %q in:\n%s", want, output)
				}
			}
		})
	}
}

func TestRanksMayBeAnotherUserOrInAnotherNamespace(t *testing.T) {
	if !Inside() {
		need.Root(t, "change user")
	}
	Run(t, 2, func(t *testing.T, world *comm.Comm) {
		if got := [2]bool{os.Getuid() == 65534, os.Getpid() == 1}; !got[world.Rank()] || got[1-world.Rank()] {
			t.Errorf("user %d, process %d", os.Getuid(), os.Getpid())
		}
	},
		Attr(syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}).On(0),
		Attr(syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}).On(1))
}
