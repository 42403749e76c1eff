package osc_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/osc"
)

// This test fails if a barrier is missing, and cannot fail otherwise. It sees a fault
// only while both ranks run at once. mpi/test/testdata/c/litmus.c has the same in C.
//
// Each rank stores 1, 2, 3 and so on, and after each store and the barrier loads the other's
// count. Of two steps, at least one must see the other's store.
func TestLitmusStoreThenLoad(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		const steps, enoughOverlaps = 2000, 10000
		w, own, err := osc.Allocate[int64](world, 1)
		check(err)
		me, other, slow, value := world.Rank(), 1-world.Rank(), shared.NewSlowStores(), make([]int64, 1)
		theirs := must(osc.SharedQuery[int64](w, other))
		put := func(n int64) {
			value[0] = n
			check(osc.Put(w, value, me, 0))
		}
		check(w.LockAll(osc.NoCheck))
		for _, c := range []struct {
			name  string
			store func(int64)
		}{
			{"Flush", func(n int64) { put(n); check(w.Flush(me)) }},
			{"FlushAll", func(n int64) { put(n); check(w.FlushAll()) }},
			{"Sync", func(n int64) { own[0] = n; check(w.Sync()) }},
			{"UnlockAll", func(n int64) { put(n); check(w.UnlockAll()); check(w.LockAll(osc.NoCheck)) }},
		} {
			end := time.Now().Add(time.Second / time.Duration(scaled(1, 10)))
			for overlaps, late := int64(0), int64(0); overlaps < enoughOverlaps && late == 0; {
				c.store(0)
				check(world.Barrier())
				saw, changes := make([]int64, steps+1), int64(0)
				for n := int64(1); n <= steps; n++ {
					slow.Issue(12)
					c.store(n)
					if saw[n] = atomic.LoadInt64(&theirs[0]); saw[n] != saw[n-1] {
						changes++
					}
				}
				otherSaw := gather(world, saw...)[other*len(saw):]
				for n := int64(1); n <= steps; n++ {
					missed := saw[n] + 1
					expect(missed > steps || otherSaw[missed] >= n, "%s: the steps %d and %d missed each other's stores", c.name, n, missed)
				}
				if time.Now().After(end) {
					late = 1
				}
				overlaps, late = overlaps+total(world, changes), total(world, late)
			}
		}
		check(w.Free())
	})
}
