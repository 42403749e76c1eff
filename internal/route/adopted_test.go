package route_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/route"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/window"
	"github.com/shmrma/shmrma/osc"
)

// Queued is what sends every flush, in Go and in C, down the slow path.
func TestAdoptionEndsTheCostOfTheSocket(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		win, err := osc.CreateOf(world, make([]int64, 1))
		check(err)
		defer win.Close()
		engine, err := window.Lookup(uint64(win.ID()))
		check(err)
		other := 1 - world.Rank()
		put := func() (queued bool) {
			check(win.Put([]int64{1}, other, 0))
			queued = (atomic.LoadUint32(&engine.FlushWork)|atomic.LoadUint32(&engine.Targets[other].FlushWork))&route.Queued != 0
			check(win.Flush(other))
			return queued
		}
		check(win.LockAll())
		if !put() {
			t.Error("the first put did not take the socket")
		}
		check(world.Barrier())
		for _, err := win.SharedQuery(other); err != nil; _, err = win.SharedQuery(other) {
			t.Log(err) // a refusal that passes
			time.Sleep(time.Second)
		}
		if put() {
			t.Error("a put to adopted memory still leaves work for a flush")
		}
		check(win.UnlockAll())
		check(win.Free())
	}, ranks.Env("SHMRMA_ROUTES=shm,socket", "SHMRMA_ADOPT=auto", "SHMRMA_ADOPT_COST=1h"))
}
