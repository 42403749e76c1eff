package osc_test

import (
	"runtime"
	"testing"

	seccomp "github.com/elastic/go-seccomp-bpf"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

func loseCMA() {
	check(seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: seccomp.Policy{
		DefaultAction: seccomp.ActionAllow,
		Syscalls:      []seccomp.SyscallGroup{{Action: seccomp.ActionErrno, Names: []string{"process_vm_readv", "process_vm_writev"}}},
	}}))
}

func insist(operation func() error) {
	for operation() != nil {
		runtime.Gosched()
	}
}

// Rank 0 loses CMA once it has found that route, so only rank 1 can have done what succeeds.
func TestWaitingTargetServesItsQueue(t *testing.T) {
	if runtime.NumCPU() < 2 {
		need.Missing(t, "needs two cores, because waits spin only then")
	}
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		arrays := []*array[int64]{open[int64](newJob(world, setup{}, created), 8), open[int64](newJob(world, setup{}, dynamic), 8)}
		if world.Rank() == 0 {
			equal("the route", arrays[0].route(1).Name, "cma")
			loseCMA()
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

// With no spin, no thread of rank 1's program ever looks at its queue.
func TestAgentServesManyBlocks(t *testing.T) {
	if runtime.NumCPU() < 2 {
		need.Missing(t, "needs two cores, because an origin spins while it waits for the agent")
	}
	const blocks = 30000
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		a := open[int64](newJob(world, setup{}, created), 2*blocks)
		if world.Rank() == 0 {
			equal("the route", a.route(1).Name, "cma")
			loseCMA()
			column := a.at(1, 0, 1, must(datatype.Vector(blocks, 1, 2, datatype.Of[int64]())))
			check(a.Lock(osc.Shared, 1))
			insist(func() error { return a.Accumulate(osc.Slice(ramp(1, blocks)), column, osc.Sum) })
			check(a.Unlock(1))
		}
		if check(world.Barrier()); world.Rank() == 1 {
			same("the target's data", a.local, tabulate(2*blocks, func(i int) int64 { return int64((i + 1) % 2 * (i/2 + 1)) }))
		}
		a.close()
	}, ranks.Env("SHMRMA_ROUTES=cma", "SHMRMA_SPIN=0"))
}
