package osc_test

import (
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// Each rank adds to the even elements of rank 0 by a layout of its own. One is dense and adds zero
// to the odd ones, so that it takes its stripes in another way.
func TestAccumulatesWithUnlikeLayoutsLoseNoUpdate(t *testing.T) {
	ranks.Run(t, 4, func(_ *testing.T, world *comm.Comm) {
		// The first is updated under one hold of its stripes, and the second in pieces.
		for _, n := range []int{8000, 40_000} {
			a, rounds := open[int64](newJob(world, setup{}, allocated), 2*n), scaled(12_000_000, 400_000)/n
			ones, old := repeat[int64](1, n), make([]int64, 2*n)
			evens := must(datatype.Vector(n, 1, 2, datatype.Int64))
			backwards := must(datatype.Vector(n, 1, -2, datatype.Int64))
			shuffled := must(datatype.IndexedBlock(1, tabulate(n, func(i int) int { return 2 * (i * 7919 % n) }), datatype.Int64))
			oneAndZero := tabulate(2*n, func(i int) int64 { return int64(1 - i%2) })
			add := []func() error{
				func() error { return a.accumulate(oneAndZero, 0, 0, osc.Sum) },
				func() error { return a.Accumulate(osc.Typed(oneAndZero, 1, evens), a.at(0, 0, 1, shuffled), osc.Sum) },
				func() error { return a.Accumulate(osc.Slice(ones), a.at(0, 2*n-2, 1, backwards), osc.Sum) },
				func() error {
					return a.GetAccumulate(osc.Slice(ones), osc.Typed(old, 1, evens), a.at(0, 0, 1, evens), osc.Sum)
				},
			}[a.job.me]
			a.passively(func() {
				for round := range rounds {
					check(add())
					check(a.Flush(0))
					expect(a.job.me != 3 || min(old[0], old[2*n-2]) >= int64(round), "fetched %d and %d in round %d", old[0], old[2*n-2], round)
				}
			})
			if a.job.me == 0 {
				same("the sums", a.local, tabulate(2*n, func(i int) int64 { return oneAndZero[i] * int64(4*rounds) }))
			}
			a.close()
		}
	})
}
