package osc_test

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// inBackground runs work again and again on each of several goroutines, until stop is called.
func inBackground(goroutines int, work func(goroutine int)) (stop func()) {
	var stopped atomic.Bool
	var all sync.WaitGroup
	for i := range goroutines {
		all.Go(func() {
			for work(i); !stopped.Load(); {
				work(i)
			}
		})
	}
	return func() {
		stopped.Store(true)
		all.Wait()
	}
}

// Rank 0 and rank 1, once it has had the memory adopted, use hardware atomics and
// vector kernels. Ranks 2 and 3 may not map it, and stay with CMA and the socket.
func TestRoutesLoseNoUpdateDuringAdoption(t *testing.T) {
	ranks.Run(t, 4, func(_ *testing.T, world *comm.Comm) {
		const n = 512
		j, ones := newJob(world, setup{}, created), repeat[int64](1, n)
		for range scaled(12, 2) {
			a := open[int64](j, n)
			var singles, vectors atomic.Int64
			a.passively(func() {
				stop := inBackground(2, func(g int) {
					if g == 0 {
						// Enough in a row to dispense with the lock, which a vector then has to undo.
						for range 300 {
							check(a.accumulate(ones[:1], 0, 7, osc.Sum))
						}
						singles.Add(300)
					} else {
						for range 10 {
							check(a.accumulate(ones, 0, 0, osc.Sum))
						}
						vectors.Add(10)
					}
					check(a.Flush(0))
					nap()
				})
				if j.barrier(); j.me == 1 {
					must(a.query(0))
				}
				j.barrier()
				for goal := vectors.Load() + 20; vectors.Load() < goal; {
					nap()
				}
				j.barrier()
				stop()
			})
			equal("the route", a.route(0).Name, []string{"shm", "shm", "cma", "socket"}[j.me])
			want := repeat(total(world, vectors.Load()), n)
			want[7] += total(world, singles.Load())
			if a.close(); j.me == 0 {
				same("the sums", a.local, want)
			}
		}
	}, adoptable, ranks.Env("SHMRMA_ADOPT_COST=1h"), ranks.Env("SHMRMA_ROUTES=cma").On(2), ranks.Env("SHMRMA_ROUTES=socket").On(3))
}

// One window's pages are adopted and released over and over, while another on the same
// pages takes writes by CMA, and the owner's goroutines count beside both and make garbage.
func TestNeighboursLoseNoWriteDuringAdoption(t *testing.T) {
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		debug.SetGCPercent(1)
		memory := make([]int64, 64)
		counters, byCMA, adopted := memory[:2], memory[2:3], memory[3:]
		var counted [4]int64
		neighbour := must(osc.Create(world, byCMA, osc.WithAdoption(osc.AdoptNever)))
		check(neighbour.LockAll())
		stop := inBackground(2, func(g int) {
			if world.Rank() == 1 {
				for range 100 {
					check(osc.Accumulate(neighbour, []int64{1}, 0, 0, osc.Sum))
				}
				counted[g] += 100
				return
			}
			// Of the same size as the window's memory, so that they share its pages.
			garbage := tabulate(50, func(i int) []int64 { return repeat(int64(i), len(memory)) })
			for range 5000 {
				atomic.AddInt64(&counters[g], 1)
			}
			counted[g] += 5000
			for i, block := range garbage {
				expect(!slices.ContainsFunc(block, func(v int64) bool { return v != int64(i) }), "a new object holds %v", block)
			}
			if counted[g]%100_000 == 0 {
				runtime.GC()
			}
		})
		rounds := scaled(30, 3)
		for range rounds {
			win := must(osc.Create(world, adopted))
			if world.Rank() == 1 {
				must(osc.SharedQuery[int64](win, 0))[0]++
			}
			check(win.Free())
		}
		stop()
		check(neighbour.Free())
		if sent := gather(world, counted[0]+counted[1])[1]; world.Rank() == 0 {
			same("the counts", memory[:4], []int64{counted[0], counted[1], sent, int64(rounds)})
		}
		debug.FreeOSMemory()
		same("memory that the collector has had back", make([]int64, 1<<16), make([]int64, 1<<16))
	}, adoptable)
}

func TestBusyMemoryIsAdopted(t *testing.T) {
	for _, copied := range []string{"cma", "socket"} {
		ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
			for _, f := range []flavor{created, dynamic} {
				a := open[int64](newJob(world, setup{}, f), 10)
				other, count := a.job.right, int64(0)
				equal("the first route", a.route(other).Name, copied)
				a.passively(func() {
					for ; a.route(other).Name != "shm"; count++ {
						check(a.accumulate([]int64{1}, other, 0, osc.Sum))
						check(a.Flush(other))
					}
					equal("the sum", must(a.fetchAndOp(0, other, 0, osc.NoOp)), count)
				})
				a.close()
			}
		}, adoptable, ranks.Env("SHMRMA_ROUTES=shm,"+copied))
	}
}

func TestWindowsOnTheSameMemory(t *testing.T) {
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		other, n := 1-world.Rank(), pageSize
		data := make([]int64, 3*n)
		first, second := must(osc.Create(world, data[:2*n])), must(osc.Create(world, data[n:]))
		byFirst, bySecond := must(osc.SharedQuery[int64](first, other)), must(osc.SharedQuery[int64](second, other))
		byFirst[n] = 1
		equal("a store through the other window", bySecond[0], 1)
		check(first.Free())
		bySecond[1] = 2
		check(second.Free())
		same("the stores", data[n:n+2], []int64{1, 2})

		// Memory of one window, the part of another rank even, may be in another too.
		whole, mine, err := osc.AllocateShared[int64](world, 4)
		check(err)
		for i, memory := range [][]int64{mine, must(osc.SharedQuery[int64](whole, other))} {
			part := must(osc.Create(world, memory[2:]))
			check(part.Fence())
			check(osc.Put(part, []int64{5}, other, i))
			check(part.Free())
		}
		same("the shared window", mine, []int64{0, 0, 5, 5})
		check(whole.Free())
	}, adoptable)
}
