package commtest_test

import (
	"testing"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/comm/commtest"
)

func TestSum(t *testing.T) {
	commtest.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		sum := []int{world.Rank()}
		if err := comm.Allreduce(world, sum, atomics.Sum); err != nil || sum[0] != 6 {
			t.Errorf("got %d, %v; want 6", sum[0], err)
		}
	})
}
