package faults

import (
	"context"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/osc"
)

func onOneHostAndTwo(t *testing.T, n int, body func(*testing.T, *comm.Comm)) {
	for name, option := range map[string]ranks.Option{"one_host": ranks.Env(), "tcp": overTCP} {
		t.Run(name, func(t *testing.T) { ranks.Run(t, n, body, option, hangTime) })
	}
}

func TestCloseNamesItsRankAndWaitsForNobody(t *testing.T) {
	onOneHostAndTwo(t, 3, func(t *testing.T, world *comm.Comm) {
		for _, blocked := range []func(*osc.Window) error{
			func(w *osc.Window) error { return w.Fence() },
			func(w *osc.Window) error { return w.WaitNotify(t.Context(), 0, 1) },
			func(w *osc.Window) error { return w.Lock(osc.Exclusive, 0) },
			(*osc.Window).Free,
		} {
			w := create(t, world, make([]int64, 8))
			if world.Rank() == 1 {
				must(t, w.Lock(osc.Exclusive, 0))
			}
			must(t, world.Barrier())
			if world.Rank() == 1 {
				must(t, w.Close())
				child.WantError(t, w.Fence(), osc.ErrFreed, "freed")
			} else {
				wantLost(t, blocked(w), 1)
			}
			must(t, errors.Join(world.Barrier(), w.Close()))
		}
	})
}

func TestCloseAloneIsACleanEnd(t *testing.T) {
	onOneHostAndTwo(t, 3, func(t *testing.T, world *comm.Comm) {
		for round := range shared.Rounds(20) {
			data := make([]int64, 100)
			w := create(t, world, data)
			exercise(t, w, data)
			if round%2 == 0 {
				must(t, w.Free())
			}
			must(t, w.Close())
		}
	})
}

func TestAClosedSliceIsPrivate(t *testing.T) {
	for _, setting := range []string{"SHMRMA_ADOPT=always", "SHMRMA_ROUTES=cma,socket", "SHMRMA_ROUTES=socket"} {
		t.Run(setting, func(t *testing.T) {
			ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
				data := make([]int64, 4096)
				w := create(t, world, data)
				must(t, errors.Join(w.LockAll(), osc.Put(w, ones(len(data)), 0, 0), w.Flush(0), world.Barrier()))
				if world.Rank() == 0 {
					must(t, w.Close())
				}
				must(t, world.Barrier())
				if world.Rank() == 1 {
					err := osc.Put(w, make([]int64, len(data)), 0, 0)
					wantLost(t, errors.Join(err, w.Flush(0)), 0)
				}
				must(t, errors.Join(world.Barrier(), w.Close()))
				if world.Rank() == 0 && !slices.Equal(data, ones(len(data))) {
					t.Error("a put has changed the slice after Close")
				}
			}, ranks.Env(setting), hangTime)
		})
	}
}

func TestFenceAgainstFreeFailsOnBothSides(t *testing.T) {
	onOneHostAndTwo(t, 3, func(t *testing.T, world *comm.Comm) {
		for _, freeing := range [][]int{{0}, {2}, {1, 2}} {
			w, _ := allocate(t, world, 1)
			must(t, w.Fence())
			if slices.Contains(freeing, world.Rank()) {
				child.WantError(t, w.Free(), osc.ErrEpoch, "called Free where")
			} else {
				for range 100 {
					child.WantError(t, w.Fence(), osc.ErrEpoch, "called Free where")
				}
			}
			must(t, errors.Join(world.Barrier(), w.Close()))
		}
	})
}

// Each rank has a second goroutine at some time, so neither Free is a deadlock.
func TestFreeMayOverlapACollective(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		for late := range 2 {
			w, _ := allocate(t, world, 1)
			first, second := w.Free, world.Barrier
			if world.Rank() == 1 {
				first, second = second, first
			}
			if world.Rank() != late {
				must(t, inTurn(first, second))
				continue
			}
			result := make(chan error)
			go func() {
				time.Sleep(1300 * time.Millisecond)
				result <- second()
			}()
			must(t, errors.Join(first(), <-result))
		}
	}, hangTime)
}

// sleepsIn reports whether a goroutine has stopped spinning in a call of the window.
func sleepsIn(call string) bool {
	dump := make([]byte, 1<<20)
	return slices.ContainsFunc(strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n"), func(stack string) bool {
		return strings.Contains(stack, "osc.(*Window)."+call+"(") && !strings.Contains(stack, "[run")
	})
}

func TestFreeEndsBlockedCalls(t *testing.T) {
	onOneHostAndTwo(t, 2, func(t *testing.T, world *comm.Comm) {
		for _, end := range []func(*osc.Window) error{(*osc.Window).Free, (*osc.Window).Close} {
			for _, c := range []struct {
				name string
				call func(*osc.Window) error
			}{
				{"WaitNotify", func(w *osc.Window) error { return w.WaitNotify(context.Background(), 0, 1) }},
				{"Lock", func(w *osc.Window) error { return w.Lock(osc.Exclusive, 1) }},
				{"LockAll", func(w *osc.Window) error { return w.LockAll() }},
				{"Start", func(w *osc.Window) error { return w.Start([]int{1}) }},
				{"Wait", func(w *osc.Window) error { return errors.Join(w.Post([]int{1}), w.Wait(context.Background())) }},
			} {
				w, _ := allocate(t, world, 1)
				if world.Rank() == 1 {
					must(t, w.Lock(osc.Exclusive, 1))
				}
				must(t, world.Barrier())
				ended := make(chan error, 1)
				if world.Rank() == 0 {
					go func() {
						shared.Eventually(t, c.name, func() bool { return sleepsIn(c.name) })
						ended <- end(w)
					}()
					child.WantError(t, c.call(w), osc.ErrFreed, "freed")
				}
				must(t, world.Barrier()) // rank 1 has done nothing to end that call
				if world.Rank() == 1 {
					ended <- end(w)
				}
				must(t, <-ended)
			}
		}
	})
}

// Under SHMRMA_GUARD, an operation that outlives its window crashes.
func TestOperationsDoNotOutliveTheirWindow(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		data := ones(1 << 14)
		for round := range shared.Rounds(60) {
			w, _ := allocate(t, world, len(data))
			other := 1 - w.Rank()
			operations := []func() error{
				func() error { return osc.Put(w, data[:1], other, 0) },
				func() error { return osc.Put(w, data[:60], other, 0) },
				func() error { return osc.Put(w, data[:1000], other, 0) },
				func() error { return osc.Put(w, data, other, 0) },
				func() error { return osc.Accumulate(w, data[:1], other, 0, osc.Sum) },
				func() error { return osc.Accumulate(w, data[:1], other, 0, osc.Max) },
				func() error { return osc.Accumulate(w, data[:1000], other, 0, osc.Sum) },
				func() error { return osc.Accumulate(w, data, other, 0, osc.Sum) },
			}
			operation := operations[round%len(operations)]
			must(t, errors.Join(w.LockAll(), operation(), world.Barrier()))
			var workers sync.WaitGroup
			var started atomic.Int32
			for range 2 {
				workers.Go(func() {
					err := operation()
					for started.Add(1); err == nil; {
						err = operation()
					}
					if !errors.Is(err, osc.ErrFreed) {
						t.Errorf("round %d: %v", round, err)
					}
				})
			}
			for started.Load() < 2 {
				runtime.Gosched()
			}
			must(t, w.Free())
			workers.Wait()
		}
	}, ranks.Env("SHMRMA_GUARD=1", "GOMAXPROCS=2"), hangTime)
}

func faults(element *int64) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { faulted = recover() != nil }()
	*element = int64(os.Getpid())
	return false
}

func TestGuardMakesUseAfterFreeCrash(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		var stale []*int64
		for _, count := range []int{1, 1 << 15, 5 << 20} {
			for _, end := range []func(*osc.Window) error{(*osc.Window).Free, (*osc.Window).Close} {
				for _, open := range []func(osc.Comm, int, ...osc.Option) (*osc.Window, []int64, error){osc.Allocate[int64], osc.AllocateShared[int64]} {
					w, own, err := open(world, count)
					must(t, err)
					theirs, err := osc.SharedQuery[int64](w, 1-w.Rank())
					must(t, err)
					memory, err := osc.AllocMem[int64](count)
					must(t, err)
					live := []*int64{&own[0], &own[count-1], &theirs[0], &memory[0], &memory[count-1]}
					if slices.ContainsFunc(live, faults) || slices.ContainsFunc(stale, func(p *int64) bool { return !faults(p) }) {
						t.Fatalf("%d elements: live memory faults, or freed memory has come back", count)
					}
					must(t, errors.Join(world.Barrier(), end(w), osc.FreeMem(memory)))
					shared.Eventually(t, "a fault", func() bool {
						return !slices.ContainsFunc(live, func(p *int64) bool { return !faults(p) })
					})
					stale = append(stale, live...)
				}
			}
		}
	}, ranks.Env("SHMRMA_GUARD=1"), hangTime)
}
