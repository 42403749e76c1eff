package faults

import (
	"errors"
	"slices"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/window"
	"github.com/shmrma/shmrma/osc"
)

// Rank 1's Free finds what an Unlock on another goroutine may leave: a lock that is recorded as held, and released.
func TestFreeBesideUnlockReleasesOnce(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		w, _ := allocate(t, world, 1)
		engine := engineOf(t, w)
		if world.Rank() == 1 {
			must(t, w.Lock(osc.Exclusive, 0))
			engine.Targets[0].Control.Lock.Release(1) // the weight of an exclusive request
			must(t, w.Free())
			return
		}
		shared.Eventually(t, "rank 1's Free", func() bool {
			return slices.ContainsFunc(engine.Steps, func(s window.Step) bool { return s.Wait && s.Counter.Load() != 0 })
		})
		locked, err := w.TryLock(osc.Exclusive, 0)
		if must(t, errors.Join(err, w.Free())); !locked {
			t.Error("a lock that nobody holds is busy")
		}
	}, ranks.Env("SHMRMA_ROUTES=shm,socket"), hangTime)
}
