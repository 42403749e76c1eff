package osc_test

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/osc"
)

var background = context.Background()

// await polls the rank's own window with plain loads, as the unified memory model allows.
func await(word *int64, value int64) {
	for atomic.LoadInt64(word) != value {
		nap()
	}
}

// Each fence closes one epoch and opens the next, and values travel round the ring.
func fences(j job) {
	const n = 40
	a := open[int64](j, 2*n)
	copy(a.local, ramp(1000*j.me, n))
	check(a.Fence())
	rounds := scaled(10, 2) * j.Size()
	for round := range rounds {
		from, to := round%2*n, (round+1)%2*n
		if round%3 == 0 {
			check(a.get(a.local[to:][:n], j.left, from))
		} else {
			check(a.put(a.local[from:][:n], j.right, to))
		}
		check(a.Fence())
		source := (j.me + rounds - round - 1) % j.Size()
		same("the newest half", a.local[to:][:n], ramp(1000*source, n))
	}
	a.close()
}

func postStartCompleteWait(j job) {
	a := open[int64](j, j.Size())
	for round := range scaled(20, 4) {
		// An origin that did not wait for the Post would have its value cleared.
		if round%2 == j.me%2 {
			time.Sleep(100 * time.Microsecond)
		}
		clear(a.local)
		origins, targets := []int{j.left}, []int{j.right}
		if round%4 == 3 {
			origins, targets = j.everyone(), j.everyone()
		}
		check(a.Post(origins))
		check(a.Start(targets))
		for _, target := range targets {
			check(a.put([]int64{int64(round + 1)}, target, j.me))
		}
		check(a.Complete())
		if round%2 == 0 {
			check(a.Wait(background))
		} else {
			for !must(a.Test()) {
				nap()
			}
		}
		want := make([]int64, j.Size())
		for _, origin := range origins {
			want[origin] = int64(round + 1)
		}
		same("the window", a.local, want)
	}

	// An access epoch with no operation still ends its target's exposure.
	check(a.Post([]int{j.left}))
	equal("Test before Complete", must(a.Test()), false)
	j.barrier()
	check(a.Start([]int{j.right}))
	check(a.Complete())
	check(a.Wait(background))

	// That must leave nothing behind which a later Start could take for a Post.
	time.Sleep(time.Duration(j.me) * 200 * time.Microsecond)
	a.local[0] = -1
	check(a.Post([]int{j.left}))
	check(a.Start([]int{j.right}))
	equal("the value at the Post", must(a.fetchAndOp(0, j.right, 0, osc.NoOp)), -1)
	check(a.Complete())
	check(a.Wait(background))
	a.close()
}

func emptyGroups(j job) {
	alone := newJob(must(j.Split(j.me, 0)), j.setup, j.flavor)
	for _, j := range []job{j, alone} {
		for _, count := range []int{0, 1} {
			a := open[int64](j, count)
			for _, nobody := range [][]int{nil, {}} {
				check(a.Start(nobody))
				check(a.Complete())
				check(a.Post(nobody))
				check(a.Wait(background))
				check(a.Post(nobody))
				check(a.Start(nobody))
				equal("Test", must(a.Test()), true)
				check(a.Complete())
			}
			check(a.Post([]int{j.left}))
			check(a.Start([]int{j.right}))
			check(a.Complete())
			check(a.Wait(background))
			a.close()
		}
	}
	check(alone.Free())
}

func exclusiveLocks(j job) {
	const n = 50
	rounds := scaled(40, 5)
	a := open[int64](j, n)
	counts := make([]int64, n)
	for range rounds {
		check(a.Lock(osc.Exclusive, 0))
		check(a.get(counts, 0, 0))
		check(a.FlushLocal(0))
		check(a.put(repeat(counts[0]+1, n), 0, 0))
		check(a.Unlock(0))

		check(a.LockAll())
		check(a.get(counts[:n/2], 0, 0))
		check(a.Flush(0))
		check(a.get(counts[n/2:], 0, n/2))
		check(a.UnlockAll())
		same("what a reader sees", counts, repeat(counts[0], n))
	}
	j.barrier()
	if j.me == 0 {
		same("the counts", a.local, repeat(int64(rounds*j.Size()), n))
	}

	// A lock on oneself guards plain loads and stores.
	if j.me == 0 {
		check(a.Lock(osc.Exclusive, 0))
		j.barrier()
		time.Sleep(time.Millisecond)
		a.local[0] = -1
	} else {
		j.barrier()
		check(a.Lock(osc.Shared, 0))
		equal("the owner's store", must(a.fetchAndOp(0, 0, 0, osc.NoOp)), -1)
	}
	check(a.Unlock(0))
	a.close()
}

func sharedLocks(j job) {
	a := open[int64](j, 1)
	for rank := range j.Size() {
		check(a.Lock(osc.Shared, rank))
		must(a.fetchAndOp(1, rank, 0, osc.Sum))
	}
	j.barrier() // everyone holds every lock
	for rank := range j.Size() {
		check(a.Unlock(rank))
	}
	equal("the count", a.local[0], int64(j.Size()))

	// NoCheck takes no lock.
	check(a.LockAll(osc.NoCheck))
	if j.barrier(); j.me == 0 {
		check(a.UnlockAll())
		check(a.Lock(osc.Exclusive, 1))
		must(a.fetchAndOp(1, 1, 0, osc.Sum))
		check(a.Unlock(1))
	}
	if j.barrier(); j.me != 0 {
		check(a.UnlockAll())
	}
	a.close()
}

// The others take the lock again as soon as they have released it, until rank 1 has had its turn.
func noStarvation(j job) {
	a := open[int64](j, 1)
	for i, kinds := range [][2]osc.LockType{{osc.Shared, osc.Exclusive}, {osc.Exclusive, osc.Shared}} {
		crowd, newcomer, mark := kinds[0], kinds[1], int64(i+1)
		if j.barrier(); j.me == 1 {
			time.Sleep(time.Millisecond)
			check(a.Lock(newcomer, 0))
			must(a.fetchAndOp(mark, 0, 0, osc.Replace))
			check(a.Unlock(0))
			continue
		}
		for seen := int64(0); seen != mark; {
			check(a.Lock(crowd, 0))
			seen = must(a.fetchAndOp(0, 0, 0, osc.NoOp))
			time.Sleep(time.Duration(300+170*j.me) * time.Microsecond)
			check(a.Unlock(0))
		}
	}
	a.close()
}

func flushes(j job) {
	const n = 3000
	a := open[int64](j, n)
	buffer := make([]int64, n)
	a.passively(func() {
		for i, f := range []struct{ remote, local func() error }{
			{func() error { return a.Flush(j.right) }, func() error { return a.FlushLocal(j.right) }},
			{a.FlushAll, a.FlushLocalAll},
		} {
			copy(buffer, ramp(i, n))
			check(a.put(buffer, j.right, 0))
			check(f.local())
			clear(buffer)
			check(f.remote())
			j.barrier()
			check(a.Sync())
			same("the window after a flush", a.local, ramp(i, n))
			check(a.get(buffer, j.right, 0))
			check(f.local())
			same("the buffer after a local flush", buffer, ramp(i, n))
			j.barrier()
		}
	})
	a.close()
}

// Rank 0 makes no call of the library while the others connect, lock and operate.
func busyTarget(j job) {
	a := open[int64](j, 2)
	if j.me == 0 {
		await(&a.local[0], int64(j.Size()-1))
	} else {
		check(a.Lock(osc.Exclusive, 0))
		increment(a.Window, 0, a.disp(0, 1))
		check(a.accumulate([]int64{1}, 0, 0, osc.Sum))
		check(a.Unlock(0))
	}
	if j.barrier(); j.me == 0 {
		equal("the increments", a.local[1], int64(j.Size()-1))
	}
	a.close()
}

func manyGoroutines(j job) {
	goroutines, rounds := scaled(16, 4), scaled(8, 2)
	a := open[int64](j, 1+goroutines*j.Size())
	a.passively(func() {
		together(goroutines, func(g int) {
			mine, back := 1+j.me*goroutines+g, make([]int64, 1)
			for round := range rounds * j.Size() {
				rank := (g + round) % j.Size()
				check(a.put([]int64{int64(round)}, rank, mine))
				check(a.accumulate([]int64{1}, rank, 0, osc.Sum))
				if g%2 == 0 {
					check(a.Flush(rank))
				} else {
					check(a.FlushAll())
				}
				check(must(a.Rget(osc.Slice(back), a.at(rank, mine, 1, datatype.Int64))).Wait(background))
				equal("a goroutine's own value", back[0], int64(round))
			}
		})
	})
	// Goroutines may hold locks on different ranks.
	together(j.Size(), func(rank int) {
		for range rounds {
			check(a.Lock(osc.Exclusive, rank))
			old := must(a.fetchAndOp(0, rank, 0, osc.NoOp))
			check(a.put([]int64{old + 1}, rank, 0))
			check(a.Unlock(rank))
		}
	})
	j.barrier()
	equal("the sum", a.local[0], int64((goroutines+1)*rounds*j.Size()))
	a.close()
}

func requests(j job) {
	n := scaled(batch/8+5, 100)
	a := open[int64](j, n)
	whole := a.at(j.right, 0, n, datatype.Int64)
	poll := func(r osc.Request, err error) {
		for check(err); !must(r.Test()); {
			nap()
		}
	}
	var last osc.Request
	a.passively(func() {
		buffer, result := ramp(0, n), make([]int64, n)
		check(must(a.Rput(osc.Slice(buffer), whole)).Wait(background))
		copy(buffer, repeat[int64](5, n))
		check(a.Flush(j.right))
		poll(a.Raccumulate(osc.Slice(buffer), whole, osc.Sum))
		poll(a.RgetAccumulate(osc.Slice(buffer), osc.Slice(result), whole, osc.Sum))
		same("the old values", result, ramp(5, n))

		// Many at once, awaited in the opposite order.
		pending := tabulate(min(n, 2000), func(i int) osc.Request {
			return must(a.Rget(osc.Slice(result[i:i+1]), a.at(j.right, i, 1, datatype.Int64)))
		})
		for i, r := range slices.Backward(pending) {
			check(r.Wait(background))
			equal("a value read", result[i], int64(i+10))
		}
		check(pending[0].Wait(background))
		last = must(a.Rget(osc.Slice(result), whole))
	})
	equal("Test after the epoch", must(last.Test()), true)
	same("the window", a.local, ramp(10, n))
	a.close()
	check(last.Wait(background))
	check(osc.Request{}.Wait(background))
}

func notifications(j job) {
	const filled, emptied, summed, n = 0, 1, 39, 2000
	a := open[int64](j, n+1, osc.WithNotifications(40))
	a.passively(func() {
		rounds := scaled(15, 3)
		for round := 1; round <= rounds; round++ {
			check(osc.PutNotify(a.Window, ramp(round, n), j.right, a.disp(j.right, 0), filled))
			check(a.WaitNotify(background, filled, round))
			equal("the last value", a.local[n-1], int64(round+n-1))
			same("the data", a.local[:n], ramp(round, n))
			check(a.Notify(j.left, emptied))
			check(a.WaitNotify(background, emptied, round))
		}
		equal("a count that was reached", must(a.TestNotify(filled, rounds)), true)
		equal("one that was not", must(a.TestNotify(filled, rounds+1)), false)
		equal("the count at the reset", must(a.ResetNotify(filled)), rounds)
		equal("a count after the reset", must(a.TestNotify(filled, 1)), false)
		check(a.WaitNotify(background, filled, 0))
		j.barrier()

		for rank := range j.Size() {
			check(osc.AccumulateNotify(a.Window, []int64{10}, rank, a.disp(rank, n), osc.Sum, summed))
		}
		check(a.WaitNotify(background, summed, j.Size()))
		equal("the sum", a.local[n], int64(10*j.Size()))

		// A notification covers earlier operations, and comes with no data too.
		check(a.put(ramp(-1, n), j.right, 0))
		check(osc.PutNotify[int64](a.Window, nil, j.right, a.disp(j.right, 0), filled))
		check(a.WaitNotify(background, filled, 1))
		same("the data", a.local[:n], ramp(-1, n))
	})
	a.close()
}

// A wait that its context ends can be taken up again.
func contexts(j job) {
	a := open[int64](j, 1)
	cancelled, cancel := context.WithCancel(background)
	time.AfterFunc(time.Millisecond, cancel)
	expiring, stop := context.WithTimeout(background, 2*time.Millisecond)
	defer stop()

	check(a.Post([]int{j.left}))
	refused(a.Wait(cancelled), context.Canceled)
	refused(a.WaitNotify(expiring, 0, 1), context.DeadlineExceeded)
	j.barrier()
	check(a.Start([]int{j.right}))
	check(osc.PutNotify(a.Window, []int64{7}, j.right, a.disp(j.right, 0), 0))
	back := make([]int64, 1)
	fetch := must(a.RgetAccumulate(osc.Slice(back[:0]), osc.Slice(back), a.at(j.right, 0, 1, datatype.Int64), osc.NoOp))
	if err := fetch.Wait(cancelled); err != nil {
		refused(err, context.Canceled)
	}
	check(fetch.Wait(background))
	check(a.Complete())
	check(a.WaitNotify(background, 0, 1))
	check(a.Wait(background))
	equal("the value put", a.local[0], 7)
	equal("the value fetched", back[0], 7)
	check(a.WaitNotify(cancelled, 0, 1)) // what has happened beats the context
	a.close()
}
