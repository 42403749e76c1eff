package osc_test

import (
	"runtime"
	"testing"

	seccomp "github.com/elastic/go-seccomp-bpf"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// Rank 0 loses CMA once it has found that route, so only rank 1 can have done what succeeds.
func TestWaitingTargetDoesTinyCopies(t *testing.T) {
	if runtime.NumCPU() < 2 {
		need.Missing(t, "needs two cores, because waits spin only then")
	}
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		arrays := []*array[int64]{open[int64](newJob(world, setup{}, created), 8), open[int64](newJob(world, setup{}, dynamic), 8)}
		if world.Rank() == 0 {
			equal("the route", arrays[0].route(1).Name, "cma")
			check(seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: seccomp.Policy{
				DefaultAction: seccomp.ActionAllow,
				Syscalls:      []seccomp.SyscallGroup{{Action: seccomp.ActionErrno, Names: []string{"process_vm_readv", "process_vm_writev"}}},
			}}))
		}
		insist := func(operation func() error) {
			for operation() != nil {
				runtime.Gosched()
			}
		}
		for _, a := range arrays {
			if world.Rank() == 0 {
				back := make([]int64, 4)
				check(a.Lock(osc.Shared, 1))
				insist(func() error { return a.put(ramp(1, 4), 1, 2) })
				insist(func() error { return a.accumulate(ramp(10, 2), 1, 3, osc.Sum) })
				insist(func() error { return a.get(back, 1, 1) })
				check(a.Unlock(1))
				same("the data that came back", back, []int64{0, 1, 12, 14})
			}
			if check(world.Barrier()); world.Rank() == 1 {
				same("the target's data", a.local, []int64{0, 0, 1, 12, 14, 4, 0, 0})
			}
			a.close()
		}
	}, ranks.Env("SHMRMA_ROUTES=cma", "SHMRMA_SPIN=1m"))
}
