//go:build race

package osc_test

import (
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/osc"
)

// The detector watches only Go's memory, so these windows are over that. A report fails the rank.
func TestTheRaceDetectorIsSilentOnEveryRoute(t *testing.T) {
	onEveryRoute(t, 2, func(t *testing.T, world *comm.Comm, s setup) {
		for _, f := range []flavor{created, dynamic} {
			a := open[int64](newJob(world, s, f), 64)
			ownersTouchWhatPeersHave(a)
			notificationsOrderGoroutines(t, a, a.job.me, 0)
			notificationsOrderGoroutines(t, a, a.job.right, 2)
			a.close()
		}
	})
}

func ownersTouchWhatPeersHave(a *array[int64]) {
	right, ones, fetched := a.job.right, repeat[int64](1, 8), make([]int64, 16)
	everyOther := must(datatype.Vector(8, 1, 2, datatype.Int64))
	for _, epoch := range []func(func()){a.fenced, a.passively} {
		clear(a.local)
		clear(fetched)
		epoch(func() {
			check(a.put(ones, right, 0))
			check(a.accumulate(ones, right, 8, osc.Sum))
			check(a.getAccumulate(ones, fetched[:8], right, 16, osc.Sum))
			check(a.get(fetched[8:], right, 24))
			check(a.Put(osc.Slice(ones), a.at(right, 32, 1, everyOther)))
			must(a.fetchAndOp(1, right, 48, osc.Sum))
			must(osc.CompareAndSwap(a.Window, int64(0), 1, right, a.disp(right, 49)))
		})
		same("the fetched values", fetched, make([]int64, 16))
		for _, i := range []int{0, 8, 16, 32, 48, 49} {
			equal("an element", a.local[i], 1)
		}
	}
}

// One goroutine notifies a rank, which answers, and another awaits the answer. Nothing else orders the two.
func notificationsOrderGoroutines(t *testing.T, a *array[int64], rank, question int) {
	answer, asker, message := question+1, (2*a.job.me-rank+a.job.Size())%a.job.Size(), new(int)
	a.passively(func() {
		together(3, func(goroutine int) {
			switch goroutine {
			case 0:
				check(a.WaitNotify(t.Context(), answer, 1))
				equal("the message", *message, 7)
			case 1:
				check(a.WaitNotify(t.Context(), question, 1))
				check(a.Notify(asker, answer))
			case 2:
				*message = 7
				check(a.Notify(rank, question))
			}
		})
	})
}
