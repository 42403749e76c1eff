package faults

import (
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// The dead rank has done its part of the Barrier.
func TestNoCollectiveSucceedsAfterAWindowHasNamedADeath(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		w, _ := allocate(t, world, 1)
		if world.Rank() == 1 {
			time.AfterFunc(100*time.Millisecond, ranks.Die)
			t.Fatal(world.Barrier())
		}
		wantLost(t, w.Fence(), 1)
		wantLost(t, world.Barrier(), 1)
	}, ranks.Killed(1), hangTime)
}

// The program's own communicator may show a death before the engine's connections do. Rank 1 acts as if it had.
func TestARankThatKnewOfADeathFirstIsNotBlamed(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		start := time.Now()
		w, _ := allocate(t, world, 1)
		var err error
		switch world.Rank() {
		case 0:
			err = w.Fence()
		case 1:
			err = w.Free()
		case 2:
			time.Sleep(100 * time.Millisecond)
			ranks.Die()
		}
		if time.Since(start) < time.Second { // for which the news is awaited
			wantLost(t, err, 2)
		}
		child.WantError(t, err, osc.ErrPeerLost, "")
		w.Close()
	}, ranks.Killed(2), hangTime)
}
