package faults

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/osc"
)

// Rank 1 stays stopped until rank 0's call has returned.
func TestContextsEndCallsToAStoppedRank(t *testing.T) {
	const elements = 4 << 20 // more than a socket holds
	afterPut := func(call func(*osc.Window) error) func(*osc.Window) error {
		return func(w *osc.Window) error { return errors.Join(osc.Put(w, ones(1), 1, 0), call(w)) }
	}
	lock := func(w *osc.Window) error { return w.Lock(osc.Shared, 1) }
	lockAll := func(w *osc.Window) error { return w.LockAll() }
	calls := []struct {
		name       string
		open, call func(*osc.Window) error
		harmless   bool
	}{
		{"Lock", nil, func(w *osc.Window) error { return w.Lock(osc.Exclusive, 1) }, true},
		{"TryLock", nil, func(w *osc.Window) error { _, err := w.TryLock(osc.Exclusive, 1); return err }, true},
		{"LockAll", nil, lockAll, true},
		{"Flush", lock, afterPut(func(w *osc.Window) error { return w.Flush(1) }), false},
		{"Unlock", lock, func(w *osc.Window) error { return w.Unlock(1) }, false},
		{"FlushAll", lockAll, afterPut((*osc.Window).FlushAll), false},
		{"FlushLocalAll", lockAll, func(w *osc.Window) error { return errors.Join(osc.Get(w, ones(1), 1, 0), w.FlushLocalAll()) }, false},
		{"UnlockAll", lockAll, (*osc.Window).UnlockAll, false},
		{"FetchAndOp", lock, func(w *osc.Window) error { _, err := osc.FetchAndOp[int64](w, 1, 1, 0, osc.Sum); return err }, false},
		{"Put", lock, func(w *osc.Window) error { return osc.Put(w, make([]int64, elements), 1, 0) }, false},
		{"Free", lock, (*osc.Window).Free, false},
	}
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		for _, c := range calls {
			w, _ := allocate(t, world, elements*world.Rank())
			if world.Rank() == 0 && c.open != nil {
				must(t, c.open(w))
			}
			whileStopped(t, world, func(ctx context.Context) {
				if err := c.call(w.WithContext(ctx)); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("%s returned %v", c.name, err)
				}
			})
			if c.harmless {
				must(t, errors.Join(w.Lock(osc.Exclusive, 1), w.Unlock(1), w.Free()))
				continue
			}
			if world.Rank() == 1 {
				wantLost(t, w.WaitNotify(t.Context(), 0, 1), 0)
			}
			if err := w.Free(); !errors.Is(err, osc.ErrFreed) {
				wantLost(t, err, 0)
			}
		}
		dup, err := world.Dup()
		must(t, err)
		whileStopped(t, world, func(ctx context.Context) {
			if _, err := osc.CreateDynamic(dup.WithContext(ctx)); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("CreateDynamic returned %v", err)
			}
		})
	}, overTCP, ranks.Timeout(3*time.Minute))
}

func TestContextEndsAQueryOfAStoppedRank(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		w := create(t, world, ones(1<<16))
		whileStopped(t, world, func(ctx context.Context) {
			if _, err := osc.SharedQuery[int64](w.WithContext(ctx), 1); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("SharedQuery returned %v", err)
			}
		})
		if theirs, err := osc.SharedQuery[int64](w, 1); err != nil || theirs[0] != 1 {
			t.Errorf("the second SharedQuery: %v", err)
		}
		must(t, errors.Join(world.Barrier(), w.Free()))
	}, ranks.Env("SHMRMA_ROUTES=shm,socket", "SHMRMA_ADOPT=auto"), ranks.Timeout(3*time.Minute))
}

// Rank 1 holds its stripes, as if it had been stopped within an accumulate.
func TestContextEndsAWaitForAStripe(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		for _, count := range []int{1, 2} {
			w, data := allocate(t, world, count)
			must(t, errors.Join(w.LockAll(), osc.Get(w, ones(count), 1, 0), w.FlushAll()))
			client := &engineOf(t, w).Targets[1].Client
			if world.Rank() == 1 {
				must(t, client.Lock(^arena.StripeSet(0), wait.Watch{}))
			}
			must(t, world.Barrier())
			if world.Rank() == 0 {
				ctx, cancel := context.WithCancel(t.Context())
				cancel()
				child.WantError(t, osc.Accumulate(w.WithContext(ctx), ones(count), 1, 0, osc.Sum), context.Canceled, "")
			} else {
				wantLost(t, w.WaitNotify(t.Context(), 0, 1), 0)
				if client.Unlock(^arena.StripeSet(0)); data[0] != 0 {
					t.Error("the accumulate has ignored the stripe")
				}
			}
			wantLost(t, w.Free(), 0)
		}
	}, ranks.Env("SHMRMA_ROUTES=shm,socket"), hangTime)
}

// whileStopped runs body on rank 0, with a context that ends soon.
func whileStopped(t *testing.T, world *comm.Comm, body func(context.Context)) {
	if pid := int(sum(t, world, int64(world.Rank()*os.Getpid()))); world.Rank() == 0 {
		stop(t, pid)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		body(ctx)
		must(t, unix.Kill(pid, unix.SIGCONT))
	}
	must(t, world.Barrier())
}
