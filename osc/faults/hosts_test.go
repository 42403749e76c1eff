package faults

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/osc"
)

func TestNodeMatesKeepSharedMemory(t *testing.T) {
	hosts := ranks.Hosts(t, 0, 0, 1, 1)
	ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		data := make([]int64, 100_000)
		w := create(t, world, data)
		for rank := range w.Size() {
			theirs, err := osc.SharedQuery[int64](w, rank)
			if hosts.Host(rank) != hosts.Host(w.Rank()) {
				child.WantError(t, err, osc.ErrNotShared, "another node")
				wantRoute(t, w, rank, "tcp", "another node")
			} else if wantRoute(t, w, rank, "shm", ""); err != nil {
				t.Error(err)
			}
			if (len(theirs) == 0) != (err != nil) {
				t.Errorf("rank %d has %d elements, and %v", rank, len(theirs), err)
			}
		}
		exercise(t, w, data)
		must(t, w.Free())
		_, _, err := osc.AllocateShared[int64](world, 1)
		child.WantError(t, err, osc.ErrNoRoute, "needs one node")
	}, hosts, hangTime)
}

// Rank 0 makes no call until the others have finished. They mix single elements and vectors.
func TestRemoteAndLocalOriginsLoseNoUpdateOfABusyTarget(t *testing.T) {
	const length, done = 512, 512
	for _, adoption := range []string{"always", "never"} {
		t.Run(adoption, func(t *testing.T) {
			ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
				data := make([]int64, length+1)
				w := create(t, world, data)
				rounds := int64(0)
				if w.Rank() == 0 {
					for atomic.LoadInt64(&data[done]) < 3 {
					}
				} else {
					rounds = addUntilBothRemotesAreDone(t, w, length)
				}
				total := sum(t, world, rounds)
				want := append(slices.Repeat([]int64{total}, length), 3)
				if want[0] *= 2; w.Rank() == 0 && !slices.Equal(data, want) {
					t.Errorf("after %d rounds the data starts %v, and its least is %d", total, data[:4], slices.Min(data[:length]))
				}
				must(t, w.Free())
			}, ranks.Hosts(t, 0, 0, 1, 1), ranks.Env("SHMRMA_ADOPT="+adoption), hangTime)
		})
	}
}

func addUntilBothRemotesAreDone(t *testing.T, w *osc.Window, length int) (rounds int64) {
	must(t, w.Lock(osc.Shared, 0))
	vector := ones(length)
	for finished := int64(0); finished < 2 && (w.Rank() == 1 || rounds < int64(shared.Rounds(5000))); rounds++ {
		must(t, errors.Join(osc.Accumulate(w, vector, 0, 0, osc.Sum), osc.Accumulate(w, vector[:1], 0, 0, osc.Sum)))
		if w.Rank() == 1 {
			var err error
			finished, err = osc.FetchAndOp[int64](w, 0, 0, length, osc.Sum)
			must(t, err)
		}
	}
	must(t, errors.Join(osc.Accumulate(w, vector[:1], 0, length, osc.Sum), w.Unlock(0)))
	return rounds
}

func TestAJobOnOneNodeOpensNoTCPSocket(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		data := make([]int64, 8)
		w := create(t, world, data)
		exercise(t, w, data)
		if count := tcpSockets(t); count != 0 {
			t.Errorf("%d TCP sockets", count)
		}
		must(t, w.Free())
	}, ranks.Env("SHMRMA_ROUTES=socket,tcp"), hangTime)
}

func TestConnectionsOpenOnFirstUse(t *testing.T) {
	const stranger = 3 // no collective of eight ranks links it to rank 0
	ranks.Run(t, 8, func(t *testing.T, world *comm.Comm) {
		w, _ := allocate(t, world, 1)
		must(t, errors.Join(world.Barrier(), w.Fence()))
		if w.Rank() == 0 {
			before := tcpSockets(t)
			must(t, errors.Join(osc.Put(w, ones(1), stranger, 0), osc.Put(w, ones(1), stranger, 0)))
			if after := tcpSockets(t); after != before+1 {
				t.Errorf("%d sockets before the first put, and %d after", before, after)
			}
		}
		must(t, w.Free())
	}, overTCP, hangTime)
}

// dataSegments returns how many segments with data this process's TCP sockets have sent and received.
func dataSegments() (sent, received uint32) {
	for fd := range 256 {
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			sent, received = sent+info.Data_segs_out-info.Total_retrans, received+info.Data_segs_in
		}
	}
	return sent, received
}

func TestAFlushIsOneRoundTrip(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		w, _ := allocate(t, world, 10)
		if w.Rank() == 1 {
			must(t, w.WaitNotify(t.Context(), 0, 1))
		} else {
			must(t, w.Lock(osc.Shared, 1))
			const flushes = 100
			sent, received := dataSegments()
			for range flushes {
				for disp := range 10 {
					must(t, osc.Put(w, ones(1), 1, disp))
				}
				must(t, errors.Join(w.Flush(1), w.Flush(1)))
			}
			// The kernel may repeat a few when the machine is busy.
			if s, r := dataSegments(); max(s-sent, r-received) > flushes*3/2 || s-sent < flushes {
				t.Errorf("%d flushes sent %d segments and received %d", flushes, s-sent, r-received)
			}
			must(t, errors.Join(w.Notify(1, 0), w.Unlock(1)))
		}
		must(t, w.Free())
	}, ranks.Hosts(t, 0, 1), hangTime)
}

// The origins are made to believe in a larger window, as a corrupted process might.
func TestTheTargetChecksBoundsItself(t *testing.T) {
	ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		memory := slices.Repeat([]int64{untouched}, 16)
		w := create(t, world, memory[:8])
		far := (w.Rank() + 2) % 4
		engineOf(t, w).Targets[far].Size *= 2
		must(t, w.Lock(osc.Shared, far))
		got := make([]int64, 2)
		for _, err := range []error{
			errors.Join(osc.Put(w, ones(2), far, 7), w.Flush(far)),
			errors.Join(osc.Accumulate(w, ones(1), far, 8, osc.Sum), w.Flush(far)),
			errors.Join(osc.Get(w, got, far, 7), w.Flush(far)),
		} {
			child.WantError(t, err, osc.ErrRange, "not attached")
		}
		must(t, errors.Join(w.Unlock(far), w.Free()))
		if slices.Min(memory) != untouched || slices.Max(memory) != untouched || slices.Max(got) != 0 {
			t.Errorf("the memory is %x, and the get gave %x", memory, got)
		}
	}, ranks.Hosts(t, 0, 0, 1, 1), hangTime)
}

func TestACutLinkEndsEveryWait(t *testing.T) {
	waits := map[string]func(w *osc.Window, far int) error{
		"fence": func(w *osc.Window, _ int) error { return w.Fence() },
		"idle":  func(w *osc.Window, _ int) error { return w.WaitNotify(t.Context(), 0, 1) },
		"stream": func(w *osc.Window, far int) error {
			return errors.Join(w.Lock(osc.Shared, far), osc.Put(w, make([]int64, 1<<20), far, 0), w.Unlock(far))
		},
	}
	for name, await := range waits {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hosts := ranks.Hosts(t, 0, 0, 1, 1)
			result := ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
				w, _ := allocate(t, world, 1<<20)
				if w.Rank() == 0 {
					time.AfterFunc(100*time.Millisecond, func() {
						hosts.Cut(t)
						fmt.Println("cut", int64(clock(unix.CLOCK_MONOTONIC)))
					})
				}
				var err error
				for err == nil {
					err = await(w, (w.Rank()+2)%4)
				}
				fmt.Println("failed", int64(clock(unix.CLOCK_MONOTONIC)))
				for _, err := range []error{err, w.Free()} {
					child.WantError(t, err, osc.ErrPeerLost, "2s (SHMRMA_LINK_TIMEOUT)")
					if lost, _ := errors.AsType[*osc.PeerError](err); hosts.Host(lost.Rank) == hosts.Host(w.Rank()) {
						t.Errorf("%v names no rank beyond the link", err)
					}
				}
				fmt.Println("freed", int64(clock(unix.CLOCK_MONOTONIC)))
			}, hosts, ranks.Env("SHMRMA_LINK_TIMEOUT=2s"), hangTime)
			for _, event := range []string{"failed", "freed"} {
				t.Logf("the last rank had %s %v after the cut", event, time.Duration(slices.Max(figures(result, event))-figures(result, "cut")[0]))
			}
		})
	}
}
