//go:build !race

// The race detector makes sync.Pool drop its items.

package osc_test

import (
	"cmp"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

func TestOperationsDoNotAllocate(t *testing.T) {
	for _, route := range []string{"shm", "xpmem", "cma"} {
		t.Run(route, func(t *testing.T) {
			if route == "xpmem" && !hasXPMEM() {
				need.Hardware(t, "needs the XPMEM module")
			}
			ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
				for _, f := range []flavor{allocated, created, dynamic} {
					a := open[int64](newJob(world, setup{}, f), 64)
					equal("the route", a.route(a.job.right).Name, route)
					allocateNothing(a)
					a.close()
				}
			}, ranks.Env("SHMRMA_ROUTES="+route, "SHMRMA_ADOPT=always"))
		})
	}
}

func allocateNothing(a *array[int64]) {
	rank, data, result := a.job.right, make([]int64, 32), make([]int64, 32)
	disp, peer := a.disp(rank, 0), []int{rank}
	evens := must(datatype.Vector(32, 1, 2, datatype.Int64))
	measure := func(name string, operation func()) {
		equal("allocations by "+name, testing.AllocsPerRun(scaled(100, 10), operation), 0)
	}
	a.passively(func() {
		for _, access := range everyAccess(a.Window, result[:2], rank, disp, a.unit()) {
			measure("a dense operation", func() { check(access()) })
		}
		measure("a wide element", func() { must(osc.FetchAndOp(a.Window, 1i, rank, disp, osc.Sum)) })
		measure("an operand that is the result", func() { check(a.getAccumulate(data, data, rank, 0, osc.Sum)) })
		measure("layouts", func() {
			check(a.Put(osc.Slice(data), a.at(rank, 0, 1, evens)))
			check(must(a.Rget(osc.Slice(result), a.at(rank, 0, 1, evens))).Wait(background))
			check(a.GetAccumulate(osc.Slice(data), osc.Slice(result), a.at(rank, 0, 1, evens), osc.Sum))
		})
		measure("flushes", func() {
			check(cmp.Or(a.Flush(rank), a.FlushLocal(rank), a.FlushAll(), a.FlushLocalAll(), a.Sync()))
		})
	})
	measure("locks", func() {
		check(cmp.Or(a.Lock(osc.Exclusive, rank), a.Unlock(rank), a.Lock(osc.Shared, rank), a.Unlock(rank), a.LockAll(), a.UnlockAll()))
	})
	measure("a fence", func() { check(a.Fence()) })
	measure("groups", func() { check(cmp.Or(a.Post(peer), a.Start(peer), a.Complete(), a.Wait(background))) })
}
