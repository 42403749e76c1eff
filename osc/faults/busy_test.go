package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/osc"
)

// An epoch is how the ranks open and close access to rank 0. A nil step is not that rank's.
type epoch struct{ expose, open, close, conceal func() error }

func epochsOf(t *testing.T, w *osc.Window, origins []int) []epoch {
	fence, last := func() error { return w.Fence() }, func() error { return w.Fence(osc.NoSucceed) }
	return []epoch{
		{fence, fence, last, last},
		{func() error { return w.Post(origins) }, func() error { return w.Start([]int{0}) }, w.Complete, func() error { return w.Wait(t.Context()) }},
		{open: func() error { return w.Lock(osc.Exclusive, 0) }, close: func() error { return w.Unlock(0) }},
		{open: func() error { return w.Lock(osc.Shared, 0) }, close: func() error { return w.Unlock(0) }},
		{open: func() error { return w.LockAll() }, close: w.UnlockAll},
	}
}

// Each origin has a row for each layout, then two single elements, then its flag.
const (
	layoutRow  = 8
	layoutRows = 3
	partLength = layoutRows*layoutRow + 3
)

// everyOperation returns the check of its results, for after the epoch.
func everyOperation(t *testing.T, w *osc.Window) (check func()) {
	vector, err := datatype.Vector(3, 1, 3, datatype.Int64)
	must(t, err)
	indexed, err := datatype.Indexed([]int{1, 2}, []int{5, 1}, datatype.Int64)
	must(t, err)
	dense, err := datatype.Contiguous(3, datatype.Int64)
	must(t, err)
	start := w.Rank() * partLength
	fetched, got := make([]int64, layoutRows*layoutRow), make([]int64, layoutRows*layoutRow)
	for row, layout := range []*datatype.Type{dense, vector, indexed} {
		at := osc.At(0, start+row*layoutRow, 1, layout)
		must(t, errors.Join(
			w.Put(osc.Slice([]int64{1, 2, 3}), at),
			w.Accumulate(osc.Slice([]int64{10, 10, 10}), at, osc.Product),
			w.GetAccumulate(osc.Slice(ones(3)), osc.Typed(fetched[row*layoutRow:], 1, layout), at, osc.Sum),
			w.Get(osc.Typed(got[row*layoutRow:], 1, layout), at)))
	}
	singles := start + layoutRows*layoutRow
	_, err = osc.CompareAndSwap[int64](w, 0, 7, 0, singles)
	must(t, errors.Join(err, osc.Accumulate(w, []int64{8}, 0, singles+1, osc.Max)))
	_, err = osc.FetchAndOp[int64](w, 1, 0, singles+2, osc.Sum)
	must(t, err)
	return func() {
		want := slices.Clone(operated[:len(got)])
		for i := range want {
			want[i] -= want[i] % 10
		}
		if !slices.Equal(got, operated[:len(got)]) || !slices.Equal(fetched, want) {
			t.Errorf("got %v and fetched %v", got, fetched)
		}
	}
}

var operated = []int64{
	11, 21, 31, 0, 0, 0, 0, 0,
	11, 0, 0, 21, 0, 0, 31, 0,
	0, 21, 31, 0, 0, 11, 0, 0,
	7, 8, 1,
}

// Rank 0 makes no call from the opening of an epoch until all operations are in its memory.
// It may check them by the flag, since one connection's requests are served in order.
func TestEveryOperationLayoutAndEpochReachesABusyTargetByTCP(t *testing.T) {
	origins := []int{2, 3}
	ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		data := make([]int64, 4*partLength)
		w := create(t, world, data)
		for i, e := range epochsOf(t, w, origins) {
			clear(data)
			must(t, world.Barrier())
			switch {
			case w.Rank() == 0:
				must(t, optional(e.expose))
				for _, origin := range origins {
					part := data[origin*partLength:][:partLength]
					for atomic.LoadInt64(&part[partLength-1]) == 0 {
					}
					if !slices.Equal(part, operated) {
						t.Errorf("in epoch %d, rank %d left %v", i, origin, part)
					}
				}
				must(t, optional(e.conceal))
			case w.Rank() > 1:
				must(t, e.open())
				check := everyOperation(t, w)
				must(t, e.close())
				check()
			case i == 0: // only fences concern rank 1
				must(t, inTurn(e.open, e.close))
			}
			must(t, world.Barrier())
		}
		must(t, w.Free())
	}, ranks.Hosts(t, 0, 0, 1, 1), hangTime)
}

func optional(step func() error) error {
	if step == nil {
		return nil
	}
	return step()
}

func stop(t *testing.T, pid int) {
	must(t, unix.Kill(pid, unix.SIGSTOP))
	// The threads run on until the one that takes the signal gets a core.
	shared.Eventually(t, "the stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		return !slices.ContainsFunc(threads, func(path string) bool { return !strings.Contains(read(t, path), ") T ") })
	})
}

// stopped runs body while rank 1 is stopped. That is resumed after a time, whether or not body has returned.
func stopped(t *testing.T, world *comm.Comm, pause time.Duration, body func(resumed *atomic.Bool)) {
	pid := int(sum(t, world, int64(world.Rank()*os.Getpid())))
	if world.Rank() == 1 {
		return
	}
	stop(t, pid)
	var resumed atomic.Bool
	time.AfterFunc(pause, func() {
		resumed.Store(true)
		_ = unix.Kill(pid, unix.SIGCONT)
	})
	body(&resumed)
}

func TestAStoppedRankIsNotLost(t *testing.T) {
	t.Parallel()
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		w, _ := allocate(t, world, 1)
		must(t, w.Fence())
		stopped(t, world, 2500*time.Millisecond, func(*atomic.Bool) { must(t, osc.Put(w, ones(1), 1, 0)) })
		must(t, errors.Join(w.Fence(), w.Free()))
	}, overTCP, ranks.Env("SHMRMA_LINK_TIMEOUT=1s"), hangTime)
}

func TestAStoppedTargetHoldsBackItsOrigin(t *testing.T) {
	const length, rounds = 1 << 10, 16 << 10 // 128 MiB, beyond any socket's buffers
	t.Parallel()
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		w, data := allocate(t, world, length)
		must(t, w.Fence())
		stopped(t, world, time.Second, func(resumed *atomic.Bool) {
			before, vector := status(t, "VmHWM"), ones(length)
			for range rounds {
				must(t, osc.Accumulate(w, vector, 1, 0, osc.Sum))
			}
			if growth := status(t, "VmHWM") - before; !resumed.Load() || growth > 32<<20 {
				t.Errorf("the origin grew by %d bytes; it waited for the target: %v", growth, resumed.Load())
			}
		})
		must(t, w.Fence())
		if w.Rank() == 1 && (slices.Min(data) != rounds || slices.Max(data) != rounds) {
			t.Errorf("the sums are %d to %d", slices.Min(data), slices.Max(data))
		}
		must(t, w.Free())
	}, overTCP, ranks.Env("SHMRMA_LINK_TIMEOUT=1m"), hangTime)
}

func TestABlockOfSeveralFramesArrivesWholeOrNotAtAll(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		data, sent := make([]int64, 9<<17), make([]int64, 9<<17+1)
		for i := range sent {
			sent[i] = int64(i)
		}
		w, err := osc.CreateDynamic(world)
		must(t, err)
		own, err := osc.Attach(w, data)
		must(t, err)
		other, address := 1-w.Rank(), int(sum(t, world, int64(own)))-own
		must(t, w.Fence())
		child.WantError(t, errors.Join(osc.Put(w, sent, other, address), w.Fence()), osc.ErrRange, "not attached")
		if slices.Max(data) != 0 {
			t.Error("a put that ends outside the attachment wrote to it")
		}
		back := make([]int64, len(data))
		must(t, errors.Join(w.Fence(), osc.Put(w, sent[1:], other, address), w.Fence(), osc.Get(w, back, other, address), w.Fence()))
		if !slices.Equal(data, sent[1:]) || !slices.Equal(back, sent[1:]) {
			t.Error("the block has changed on its way")
		}
		must(t, w.Free())
	}, overTCP, hangTime)
}
