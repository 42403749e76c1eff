package osc_test

import (
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// Each rank puts its neighbour's part of a shared window into windows of its own. With no copy
// route and no adoption, an operation succeeds only through a mapping.
func TestWindowOverAPeersSharedPartIsMapped(t *testing.T) {
	const words, rounds, stride = 20000, 100, 100
	ranks.Run(t, 3, func(_ *testing.T, world *comm.Comm) {
		for _, options := range [][]osc.Option{nil, {osc.Noncontiguous()}} {
			shared, mine, err := osc.AllocateShared[int64](world, words, options...)
			check(err)
			theirs := must(osc.SharedQuery[int64](shared, (world.Rank()+1)%world.Size()))
			created, dynamic := must(osc.Create(world, theirs)), must(osc.CreateDynamic(world))
			address := gather(world, int64(must(osc.Attach(dynamic, theirs))))[0]
			ones := repeat[int64](1, words)
			for _, w := range []struct {
				*osc.Window
				start, unit int
			}{{created, 0, 1}, {dynamic, int(address), 8}} {
				check(w.Fence())
				for range rounds {
					check(osc.Accumulate(w.Window, ones, 0, w.start, osc.Sum))
					for word := 0; word < words; word += stride {
						must(osc.FetchAndOp(w.Window, int64(1), 0, w.start+word*w.unit, osc.Sum))
					}
				}
				check(w.Fence())
			}
			sums := repeat(int64(2*rounds*world.Size()), words)
			for word := 0; word < words; word += stride {
				sums[word] *= 2
			}
			same("rank 0's window", must(osc.SharedQuery[int64](created, 0)), sums)
			if world.Rank() == 1 {
				same("the part under it", mine, sums)
			}
			check(dynamic.Free())
			check(created.Free())
			check(shared.Free())
		}
	}, ranks.Env("SHMRMA_ROUTES=shm", "SHMRMA_ADOPT=never"))
}
