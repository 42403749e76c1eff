package osc_test

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

func TestIDs(t *testing.T) {
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		var own *osc.Window
		if world.Rank() == 1 {
			own = must(osc.Create(must(comm.Self()), []int64{1}))
		}
		common := must(osc.Create(world, []int64{2}))
		ids := gather(world, common.ID())
		equal("rank 1's ID", ids[1], ids[0])
		equal("the window with rank 0's ID", must(osc.Lookup(ids[0])), common)
		if own != nil {
			equal("the window on Self", must(osc.Lookup(own.ID())), own)
		}

		check(common.Free())
		later := must(osc.Create(world, []int64{3}))
		refused(errorOf(osc.Lookup(ids[0])), osc.ErrFreed, fmt.Sprintf("%#x", ids[0]))
		refused(errorOf(osc.Lookup(0)), osc.ErrFreed)
		check(later.Free())
	})
}

func TestWindowsOnDerivedCommunicators(t *testing.T) {
	ranks.Run(t, 4, func(_ *testing.T, world *comm.Comm) {
		// Two pairs, each in reverse order, make their windows at once and outlive their communicators.
		pairs := tabulate(len(flavors), func(int) *comm.Comm { return must(world.Split(world.Rank()%2, -world.Rank())) })
		together(len(flavors), func(i int) {
			a := open[int64](newJob(pairs[i], setup{}, flavors[i]), 1)
			check(pairs[i].Free())
			equal("the rank", a.Rank(), 1-world.Rank()/2)
			equal("the size", a.Size(), 2)
			a.fenced(func() { check(a.put([]int64{int64(world.Rank())}, a.job.right, 0)) })
			equal("the partner", a.local[0], int64(world.Rank()^2))
			a.close()
		})
	})
}

// footprint is what a leak would raise.
type footprint struct{ heap, shared, descriptors, mappings, goroutines int }

func measureFootprint(t *testing.T) footprint {
	debug.FreeOSMemory()
	debug.FreeOSMemory() // the second collection empties pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	f := footprint{
		heap: int(stats.HeapAlloc), descriptors: child.Descriptors(t), goroutines: runtime.NumGoroutine(),
		mappings: bytes.Count(must(os.ReadFile("/proc/self/maps")), []byte("\n")),
	}
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		var file unix.Stat_t
		path := "/proc/self/fd/" + entry.Name()
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "/memfd:") && unix.Stat(path, &file) == nil {
			f.shared += int(file.Blocks) * 512
		}
	}
	return f
}

// staysFlat runs cycle a tenth more often than asked, to warm up. Threads that the
// runtime starts account for the slack, which is far below a word for each cycle.
func staysFlat(t *testing.T, world *comm.Comm, cycles int, cycle func(i int)) {
	for range 200 { // touches every page of the communicator's own buffers
		gather(world, make([]byte, 500)...)
	}
	run := func(n int) footprint {
		for i := range n {
			cycle(i)
		}
		check(world.Barrier())
		defer func() { check(world.Barrier()) }()
		return measureFootprint(t)
	}
	before, after := run(max(cycles/10, 2*len(flavors))), run(cycles)
	t.Logf("%d cycles: from %+v to %+v", cycles, before, after)
	expect(after.descriptors == before.descriptors && after.goroutines <= before.goroutines+2 &&
		after.heap <= before.heap+128<<10 && after.shared <= before.shared+4*pageSize && after.mappings <= before.mappings+24,
		"%d cycles took the process from %+v to %+v", cycles, before, after)
}

func TestCreateAndFreeStayFlat(t *testing.T) {
	t.Run("a million times alone", func(t *testing.T) {
		ranks.Run(t, 1, func(t *testing.T, world *comm.Comm) {
			data := make([]int64, 8)
			staysFlat(t, world, scaled(1_000_000, 2000), func(int) { check(must(osc.Create(world, data)).Free()) })
		})
	})
	t.Run("with a peer", func(t *testing.T) {
		ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
			staysFlat(t, world, scaled(3000, 60), func(i int) {
				a := open[int64](newJob(world, setup{}, flavors[i%len(flavors)]), 100)
				check(a.Fence())
				check(a.put([]int64{1}, a.job.right, 99))
				a.close()
			})
		})
	})
	t.Run("with adoption", func(t *testing.T) {
		ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
			data := make([]int64, 3*pageSize)
			staysFlat(t, world, scaled(150, 10), func(i int) {
				win := must(osc.Create(world, data[i%3*pageSize:][:pageSize]))
				if world.Rank() == 1 {
					must(osc.SharedQuery[int64](win, 0))[0]++
				}
				check(win.Free())
			})
		}, adoptable)
	})
}

func TestAlignment(t *testing.T) {
	ranks.Run(t, 3, func(_ *testing.T, world *comm.Comm) {
		for _, f := range []flavor{allocated, contiguous, noncontiguous} {
			for _, alignment := range []int{0, 1, 512, pageSize, 2 << 20} {
				if f == contiguous && alignment > pageSize {
					continue
				}
				a := open[byte](newJob(world, setup{}, f), 3, osc.WithAlignment(alignment))
				first := a.local
				if f == contiguous {
					first = must(a.query(0))
				}
				equal(fmt.Sprintf("the %s window's offset from an alignment of %d", f, alignment), addressOf(first)%max(alignment, arch.LineSize), 0)
				same("new memory", a.local, []byte{0, 0, 0})
				a.fenced(func() { check(a.put([]byte{1, 2, 3}, a.job.right, 0)) })
				same("the window", a.local, []byte{1, 2, 3})
				a.close()
			}
		}
	})
}

func TestAllocMem(t *testing.T) {
	ranks.Start(t, 2, func(t *testing.T) {
		early := must(osc.AllocMem[int64](4)) // before comm.Init
		world := must(comm.Init())
		other := 1 - world.Rank()

		// Adoption is off, so a pointer shows that none is needed.
		created, attached := must(osc.Create(world, early[1:])), must(osc.CreateDynamic(world))
		address := gather(world, must(osc.Attach(attached, early[2:])))[other]
		must(osc.SharedQuery[int64](created, other))[0] = 1
		must(osc.SharedQueryAt[int64](attached, other, address))[0] = 2
		equal("the route", must(created.Route(other)), osc.Route{Name: "shm"})
		check(created.Free())
		check(attached.Free())
		same("the memory", early, []int64{0, 1, 2, 0})

		refused(osc.FreeMem(early[1:]), osc.ErrArgument, "not from AllocMem")
		refused(osc.FreeMem(make([]int64, 4)), osc.ErrArgument, "not from AllocMem")
		check(osc.FreeMem(early))
		refused(osc.FreeMem(early), osc.ErrArgument, "freed")
		refused(errorOf(osc.AllocMem[int64](-1)), osc.ErrArgument, -1)
		refused(errorOf(osc.AllocMem[int64](1<<50)), osc.ErrResources)

		together(4, func(g int) {
			for _, n := range slices.Repeat([]int{0, 1, 100, 5000, 70_000}, scaled(20, 2)) {
				block := must(osc.AllocMem[byte](n))
				equal("the offset from a cache line", addressOf(block)%arch.LineSize, 0)
				expect(bytes.Equal(block, make([]byte, n)), "a new block of %d bytes is not zero", n)
				filled := repeat(byte(g+1), n)
				copy(block, filled)
				runtime.Gosched()
				expect(bytes.Equal(block, filled), "two goroutines have the same block")
				check(osc.FreeMem(block))
			}
		})
		staysFlat(t, world, scaled(100_000, 1000), func(i int) { check(osc.FreeMem(must(osc.AllocMem[byte](i % 100 * 9)))) })
	}, adoptable, ranks.Env("SHMRMA_ADOPT=never"))
}

func BenchmarkAllocMem(b *testing.B) {
	for _, size := range []int{64, 4 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size, " bytes"), func(b *testing.B) {
			for b.Loop() {
				check(osc.FreeMem(must(osc.AllocMem[byte](size))))
			}
		})
	}
}
