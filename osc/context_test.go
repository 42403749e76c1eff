package osc_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/window"
	"github.com/shmrma/shmrma/osc"
)

var errImpatient = errors.New("impatient")

// within returns a context that ends with errImpatient.
func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeoutCause(t.Context(), limit, errImpatient)
	t.Cleanup(cancel)
	return ctx
}

func soon(t *testing.T) context.Context { return within(t, 10*time.Millisecond) }

// awaitRequests returns once this rank's lock has so many exclusive and shared requests outstanding.
func awaitRequests(w *osc.Window, exclusive, shared uint32) {
	lock := &must(window.Lookup(uint64(w.ID()))).Targets[w.Rank()].Control.Lock
	for atomic.LoadUint32(&lock.Requests)-atomic.LoadUint32(&lock.Completions) != shared<<16+exclusive {
		nap()
	}
}

// Locks, fences and posts are in shared memory on every route but tcp.
func TestContexts(t *testing.T) {
	for _, routes := range []string{"shm,socket", "tcp"} {
		t.Run(routes, func(t *testing.T) {
			ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
				j := newJob(world, setup{}, allocated)
				for _, c := range []struct {
					name string
					run  func(*testing.T, job)
				}{
					{"try", tryLock}, {"last", cancelLastRequest}, {"middle", cancelMiddleRequest}, {"retries", retryBehindHolder},
					{"mixed", mixImpatientLockers}, {"start", cancelStart}, {"fence", cancelFence}, {"free", cancelFree},
				} {
					step(t, c.name, func(t *testing.T) { c.run(t, j) })
				}
			}, ranks.Env("SHMRMA_ROUTES="+routes), ranks.Timeout(3*time.Minute))
		})
	}
}

func tryLock(_ *testing.T, j job) {
	a := open[int64](j, 1)
	for _, held := range []osc.LockType{osc.Shared, osc.Exclusive} {
		if j.me == 0 {
			equal("TryLock of a free lock", must(a.TryLock(held, 2)), true)
			refused(errorOf(a.TryLock(held, 2)), osc.ErrEpoch)
		}
		j.barrier()
		if j.me != 0 {
			equal("an exclusive TryLock", must(a.TryLock(osc.Exclusive, 2)), false)
			refused(a.put([]int64{1}, 2, 0), osc.ErrEpoch)
			equal("a shared TryLock", must(a.TryLock(osc.Shared, 2)), held == osc.Shared)
		}
		j.barrier()
		if j.me == 0 || held == osc.Shared {
			check(a.Unlock(2))
		}
		j.barrier()
	}
	equal("TryLock of ProcNull", must(a.TryLock(osc.Exclusive, osc.ProcNull)), true)
	refused(errorOf(a.TryLock(osc.Shared, 3)), osc.ErrRank)
	refused(errorOf(a.TryLock(0, 0)), osc.ErrArgument)
	a.close()
	refused(errorOf(a.TryLock(osc.Shared, 0)), osc.ErrFreed)
}

func cancelLastRequest(t *testing.T, j job) {
	a := open[int64](j, 1)
	if j.me == 2 {
		check(a.Lock(osc.Exclusive, 2))
	}
	j.barrier()
	if j.me == 0 {
		refused(a.WithContext(soon(t)).Lock(osc.Exclusive, 2), errImpatient)
		refused(a.Unlock(2), osc.ErrEpoch)
		refused(a.WithContext(soon(t)).LockAll(), errImpatient)
		refused(a.UnlockAll(), osc.ErrEpoch)
	}
	j.barrier()
	if j.me == 2 {
		awaitRequests(a.Window, 1, 0)
		check(a.Unlock(2))
	}
	awaitRequests(a.Window, 0, 0)
	a.passively(func() {})
	a.close()
}

// A reader that has queued behind a writer joins the first reader once the writer gives up.
func cancelMiddleRequest(t *testing.T, j job) {
	a := open[int64](j, 1)
	if j.me == 0 {
		check(a.Lock(osc.Shared, 0))
	}
	j.barrier()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var result chan error
	for rank, kind := range []osc.LockType{1: osc.Exclusive, 2: osc.Shared} {
		if j.me == 0 && rank > 0 {
			awaitRequests(a.Window, 1, uint32(rank))
		} else if j.me == rank && rank > 0 {
			result = make(chan error)
			go func() { result <- a.WithContext(ctx).Lock(kind, 0) }()
		}
		j.barrier()
	}
	switch j.me {
	case 1:
		cancel()
		refused(<-result, context.Canceled)
	case 2:
		check(<-result)
	}
	j.barrier()
	a.close()
}

// Tickets that are given up do not pile up, and Free sees the last ones out.
func retryBehindHolder(t *testing.T, j job) {
	a := open[int64](j, 1)
	if j.me == 0 {
		check(a.Lock(osc.Exclusive, 0))
	}
	j.barrier()
	for i := 0; j.me != 0 && i < 50; i++ {
		refused(a.WithContext(within(t, time.Millisecond)).Lock(osc.Exclusive, 0), errImpatient)
	}
	j.barrier()
	if j.me == 0 {
		lock := &must(window.Lookup(uint64(a.ID()))).Targets[0].Control.Lock
		tickets := atomic.LoadUint32(&lock.Requests) - atomic.LoadUint32(&lock.Completions)
		expect(tickets <= 3, "three ranks have %d tickets", tickets)
	}
	a.close()
}

func mixImpatientLockers(t *testing.T, j job) {
	a := open[int64](j, 2)
	var writes int64
	for range scaled(300, 30) {
		kind := []osc.LockType{osc.Shared, osc.Exclusive}[rand.N(2)]
		var err error
		locked := true
		switch rand.N(4) {
		case 0:
			err = a.Lock(kind, 0)
		case 1:
			locked, err = a.TryLock(kind, 0)
		default:
			err = a.WithContext(within(t, rand.N(300*time.Microsecond))).Lock(kind, 0)
		}
		if errors.Is(err, errImpatient) || err == nil && !locked {
			continue
		}
		pair := make([]int64, 2)
		check(errors.Join(err, a.get(pair, 0, 0), a.Flush(0)))
		equal("the second of the pair", pair[1], pair[0])
		if kind == osc.Exclusive {
			check(errors.Join(a.put([]int64{pair[0] + 1}, 0, 0), a.Flush(0)))
			nap()
			check(a.put([]int64{pair[0] + 1}, 0, 1))
			writes++
		}
		check(a.Unlock(0))
	}
	if writes = total(j.Comm, writes); j.me == 0 {
		check(a.Lock(osc.Exclusive, 0))
		same("the pair", a.local, repeat(writes, 2))
	}
	a.close()
}

func cancelStart(t *testing.T, j job) {
	w := must(osc.AllocateOf[int64](j, 1))
	if j.me == 1 {
		check(w.Post([]int{0}))
	}
	j.barrier()
	if j.me == 0 {
		refused(w.WithContext(soon(t)).Start([]int{1, 2}), errImpatient)
		refused(w.Put([]int64{6}, 1, 0), osc.ErrEpoch)
	}
	j.barrier()
	if j.me == 2 {
		check(w.Post([]int{0}))
	}
	if patient := w.WithContext(t.Context()); j.me == 0 {
		check(errors.Join(patient.Start([]int{1, 2}), patient.Put([]int64{7}, 1, 0), patient.Put([]int64{3}, 2, 0)))
		equal("the old value", must(patient.CompareAndSwap(3, 5, 2, 0)), 3)
		equal("the old value", must(patient.FetchAndOp(2, 2, 0, osc.Sum)), 5)
		check(w.Complete())
	} else {
		check(w.Wait(t.Context()))
		equal("the element", w.Local()[0], 7)
	}
	check(w.WithContext(t.Context()).Free())
}

func blamed(err error, rank int) {
	lost, named := errors.AsType[*osc.PeerError](err)
	expect(named && lost.Rank == rank, "got the error %v, want one that blames rank %d", err, rank)
	refused(err, osc.ErrPeerLost, errImpatient)
}

// Rank 1 waits in the fence that rank 0 gives up, and rank 2 comes too late.
func cancelFence(t *testing.T, j job) {
	a := open[int64](j, 1)
	check(a.WithContext(t.Context()).Fence())
	j.barrier()
	switch j.me {
	case 0:
		refused(a.WithContext(soon(t)).Fence(), errImpatient)
		blamed(a.Lock(osc.Shared, 0), 0)
	case 1:
		blamed(a.Fence(), 0)
	}
	j.barrier()
	blamed(errors.Join(a.Fence(), a.Fence()), 0)
	blamed(a.Free(), 0)
}

func cancelFree(t *testing.T, j job) {
	a := open[int64](j, 1)
	if j.me == 0 {
		refused(a.WithContext(soon(t)).Free(), errImpatient)
		refused(a.Sync(), osc.ErrFreed)
	} else {
		blamed(a.WaitNotify(t.Context(), 0, 1), 0)
		blamed(a.Free(), 0)
	}
	j.barrier()
}
