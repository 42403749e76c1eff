package faults

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	seccomp "github.com/elastic/go-seccomp-bpf"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// An expectation is the route to another rank's create window, before and after a SharedQuery.
type expectation struct {
	before, whyBefore string
	after, whyAfter   string
}

// confined runs windows of 4 MiB on the routes that are left, with XPMEM out of the way.
func confined(t *testing.T, denied []string, want func(origin, target int) expectation, options ...ranks.Option) {
	ranks.Start(t, 3, func(t *testing.T) {
		if denied != nil && os.Getenv("PMI_RANK") != "0" {
			must(t, seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: seccomp.Policy{
				DefaultAction: seccomp.ActionAllow,
				Syscalls:      []seccomp.SyscallGroup{{Action: seccomp.ActionErrno, Names: denied}},
			}}))
		}
		world, err := comm.Init()
		must(t, err)
		const count = 512 << 10
		w, data := allocate(t, world, count)
		exercise(t, w, data)
		mixAtomics(t, w, data)
		must(t, w.Free())

		data = make([]int64, count)
		w = create(t, world, data)
		next := (w.Rank() + 1) % w.Size()
		e := want(w.Rank(), next)
		exercise(t, w, data)
		wantRoute(t, w, next, e.before, e.whyBefore)
		if _, err := osc.SharedQuery[int64](w, next); errors.Is(err, osc.ErrNotShared) == (e.after == "shm") {
			t.Errorf("SharedQuery gave %v", err)
		}
		wantRoute(t, w, next, e.after, e.whyAfter)
		exercise(t, w, data)
		must(t, w.Free())
	}, append(options, ranks.Env("SHMRMA_ROUTES=shm,cma,socket", "SHMRMA_ADOPT_COST=1h"), hangTime)...)
}

// mixAtomics follows runs of single elements, which may open a stripe, by vectors, which must shut it.
func mixAtomics(t *testing.T, w *osc.Window, data []int64) {
	const rounds, singles = 4, 5000
	before, vector := data[0], ones(64)
	must(t, w.Fence())
	for range rounds {
		for range singles {
			must(t, osc.Accumulate(w, vector[:1], 0, 0, osc.Sum))
		}
		must(t, osc.Accumulate(w, vector, 0, 0, osc.Sum))
	}
	must(t, w.Fence())
	if want := before + int64(w.Size())*rounds*(singles+1); w.Rank() == 0 && data[0] != want {
		t.Errorf("the sum is %d, want %d", data[0], want)
	}
}

func always(e expectation) func(int, int) expectation { return func(int, int) expectation { return e } }

// needCMA skips a test that expects CMA between unrelated processes.
func needCMA(t *testing.T) {
	if scope, err := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); err == nil && scope[0] != '0' && (os.Geteuid() != 0 || scope[0] == '3') {
		need.Missing(t, "kernel.yama.ptrace_scope forbids CMA")
	}
}

var byCMA = expectation{before: "cma", after: "shm"}

func TestCMADeniedBySeccomp(t *testing.T) {
	needCMA(t)
	confined(t, []string{"process_vm_readv", "process_vm_writev"}, func(origin, _ int) expectation {
		if origin == 0 {
			return byCMA
		}
		return expectation{"socket", "seccomp", "shm", ""}
	})
}

func TestMembarrierDeniedBySeccomp(t *testing.T) {
	needCMA(t)
	confined(t, []string{"membarrier"}, always(byCMA))
}

// unshared starts each rank in new namespaces, through a script that ends by running it.
func unshared(t *testing.T, script string, flags ...string) ranks.Option {
	command := append(append([]string{"unshare"}, flags...), "sh", "-ec", script, "sh")
	if !ranks.Inside() {
		need.Root(t, "make namespaces")
		if output, err := exec.Command(need.Program(t, "unshare"), append(command[1:], "true")...).CombinedOutput(); err != nil {
			need.Missing(t, "cannot make namespaces: "+string(output))
		}
	}
	return ranks.Prefix(command...)
}

func TestSeparatePIDNamespaces(t *testing.T) {
	flags := []string{"--pid", "--fork", "--kill-child", "--mount-proc"}
	t.Run("under_an_init", func(t *testing.T) {
		confined(t, nil, always(expectation{"socket", "PID namespace", "shm", ""}), unshared(t, `"$@"; exit`, flags...))
	})
	t.Run("as_PID_1", func(t *testing.T) {
		confined(t, nil, always(expectation{"socket", "PID namespace", "shm", ""}), unshared(t, `exec "$@"`, flags...))
	})
}

func TestSeparateUserNamespaces(t *testing.T) {
	confined(t, nil, always(expectation{"socket", "user namespace", "shm", ""}), unshared(t, `exec "$@"`, "--user", "--map-root-user"))
}

func TestATinyDevShm(t *testing.T) {
	needCMA(t)
	confined(t, nil, always(byCMA), unshared(t, `mount -t tmpfs -o size=1m tmpfs /dev/shm; "$@"; test -z "$(ls -A /dev/shm)"`, "--mount"))
}

func TestOrdinaryUsers(t *testing.T) {
	if !ranks.Inside() {
		need.Root(t, "become other users")
	}
	user := func(id uint32) ranks.RankOption {
		return ranks.Attr(syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}})
	}
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	confined(t, nil, func(origin, _ int) expectation {
		if origin == 0 && (scope == nil || scope[0] == '0') { // ranks 0 and 1 are one user
			return byCMA
		}
		return expectation{"socket", "another user", "shm", ""}
	}, user(65534), user(65533).On(2))
}

func TestATracedProcess(t *testing.T) {
	needCMA(t)
	confined(t, nil, func(_, target int) expectation {
		if target == 1 {
			return expectation{"cma", "", "cma", "trace"}
		}
		return byCMA
	}, ranks.Prefix(need.Program(t, "strace"), "-f", "-qq", "-e", "trace=none", "-e", "signal=none").On(1))
}
