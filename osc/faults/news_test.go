package faults

import (
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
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
