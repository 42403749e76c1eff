package osc_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// readAndStoreThroughPointer has rank 1 read rank 0's data, and change an element.
// Rank 0 is asleep meanwhile, outside the library.
func readAndStoreThroughPointer(world *comm.Comm, data []float32) {
	n := len(data)
	step := max(1, n/1000)
	for i := n - 1; i >= 0; i -= step {
		data[i] = float32(100*world.Rank() + i%97)
	}
	win := must(osc.Create(world, data))
	check(win.Fence())
	if world.Rank() == 1 {
		theirs := must(osc.SharedQuery[float32](win, 0))
		equal("the length", len(theirs), n)
		for i := n - 1; i >= 0; i -= step {
			equal("rank 0's value", theirs[i], float32(i%97))
		}
		theirs[3] = 123.9
		check(win.Notify(0, 0))
	} else {
		sleepUntilNotified(win)
	}
	check(win.Fence())
	equal("whether this rank has the stored value", data[3] == 123.9, world.Rank() == 0)
	check(win.Free())
	equal("the same, after Free", data[3] == 123.9, world.Rank() == 0)
	equal("the last value", data[n-1], float32(100*world.Rank()+(n-1)%97))
}

// TestNotify only loads a word, so it does no work for other ranks.
func sleepUntilNotified(win *osc.Window) {
	for !must(win.TestNotify(0, 1)) {
		time.Sleep(5 * time.Millisecond)
	}
}

var (
	zeroedVariable      [10]float32
	initialisedVariable = [10]float32{1, 2, 3}
)

func shareEveryKindOfMemory(t *testing.T, world *comm.Comm) {
	var local [10]float32
	surrounded := repeat[float32](-1, 2*pageSize)
	odd := surrounded[pageSize/4-5:][:11]
	for _, c := range []struct {
		name string
		data []float32
	}{
		{"from make", make([]float32, 10)},
		{"zeroed package variable", zeroedVariable[:]},
		{"initialised package variable", initialisedVariable[:]},
		{"local variable", local[:]},
		{"odd subslice", odd},
	} {
		step(t, c.name, func(*testing.T) { readAndStoreThroughPointer(world, c.data) })
	}
	copy(odd, repeat[float32](-1, len(odd)))
	same("the memory around the subslice", surrounded, repeat[float32](-1, len(surrounded)))
}

func TestSharedQuery(t *testing.T) {
	t.Run("by adoption", func(t *testing.T) { ranks.Run(t, 2, shareEveryKindOfMemory, adoptable) })
	t.Run("by xpmem", func(t *testing.T) {
		if !hasXPMEM() {
			need.Hardware(t, "needs the XPMEM module")
		}
		ranks.Run(t, 2, shareEveryKindOfMemory)
	})
	t.Run("as an ordinary user", func(t *testing.T) {
		options := []ranks.Option{adoptable}
		if os.Geteuid() == 0 {
			const nobody = 65534
			options = append(options, ranks.Attr(syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}))
		}
		ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
			expect(os.Geteuid() != 0, "the rank runs as root")
			shareEveryKindOfMemory(t, world)
		}, options...)
	})
	t.Run("of a gibibyte", func(t *testing.T) {
		ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
			readAndStoreThroughPointer(world, make([]float32, scaled(1<<30, 1<<23)/4))
		}, adoptable)
	})
}

func TestSharedQueryWithoutAdoption(t *testing.T) {
	refusedWith := func(world *comm.Comm, data []byte, reason string, options ...osc.Option) {
		other := 1 - world.Rank()
		win := must(osc.Create(world, data, options...))
		theirs, err := osc.SharedQuery[byte](win, other)
		refused(err, osc.ErrNotShared, reason)
		expect(theirs == nil, "a refused query returned %d bytes at %#x", len(theirs), addressOf(theirs))
		route := must(win.Route(other))
		equal("the route", route.Name, "cma")
		expect(strings.Contains(route.Reason, reason), "the reason %q does not mention %q", route.Reason, reason)
		equal("the address of this rank's own memory", addressOf(must(osc.SharedQuery[byte](win, world.Rank()))), addressOf(data))

		check(win.Fence())
		check(osc.Put(win, []byte{byte(other + 7)}, other, 1))
		check(win.Free())
		equal("the value put", data[1], byte(world.Rank()+7))
	}
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		refusedWith(world, make([]byte, 10), "never")

		win := must(osc.Create(world, []byte{1, 2}, osc.WithAdoption(osc.AdoptAlways)))
		equal("the route with an option that overrides the setting", must(win.Route(1-world.Rank())).Name, "shm")
		check(win.Free())
	}, adoptable, ranks.Env("SHMRMA_ADOPT=never"))

	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		refusedWith(world, make([]byte, 10), "never", osc.WithAdoption(osc.AdoptNever))

		// Adoption would part these pages from their file.
		file := must(os.Create(filepath.Join(t.TempDir(), "data")))
		check(file.Truncate(10))
		refusedWith(world, must(unix.Mmap(int(file.Fd()), 0, 10, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)), "shared")
		equal("the value in the file", must(os.ReadFile(file.Name()))[1], byte(world.Rank()+7))
	}, adoptable)
}

func TestSharedQueryOfParts(t *testing.T) {
	ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		me := world.Rank()
		counts := []int{0, 0, 3, 5}
		step(t, "ProcNull is the lowest rank with memory", func(*testing.T) {
			for _, f := range []flavor{allocated, contiguous, noncontiguous, created} {
				a := open[int64](newJob(world, setup{}, f), counts[me])
				a.fenced(func() { copy(a.local, ramp(10*me, 5)) })
				same("the memory of ProcNull", must(a.query(osc.ProcNull)), ramp(20, 3))
				equal("the length of an empty part", len(must(a.query(1))), 0)
				a.close()

				a = open[int64](a.job, 0)
				equal("the length when all are empty", len(must(a.query(osc.ProcNull))), 0)
				a.close()
			}
		})
		step(t, "shared parts follow each other", func(*testing.T) {
			win, mine, err := osc.AllocateShared[int16](world, []int{3, 0, 5, 1}[me])
			check(err)
			parts := tabulate(4, func(rank int) []int16 { return must(osc.SharedQuery[int16](win, rank)) })
			equal("where rank 2 starts", addressOf(parts[2])-addressOf(parts[0]), 6)
			equal("where rank 3 starts", addressOf(parts[3])-addressOf(parts[0]), 16)
			expect(me == 1 || addressOf(mine) == addressOf(parts[me]), "a rank's own part is not what it queries")
			refused(errorOf(osc.SharedQuery[int64](win, 2)), osc.ErrType, "aligned", "int64")
			check(win.Free())
		})
		step(t, "bytes at an odd address", func(*testing.T) {
			data := []byte("..odd bytes..")[3:8]
			data[0] = byte('0' + me)
			win := must(osc.Create(world, data))
			equal("rank 3's bytes", string(must(osc.SharedQuery[byte](win, 3))), "3d by")
			check(win.Free())
		})
		step(t, "each rank has its own unit", func(*testing.T) {
			data := make([]byte, 16)
			win := must(osc.Create(world, data, osc.WithUnit(me+1)))
			check(win.Fence())
			check(osc.Put(win, []byte{9}, (me+1)%4, 3))
			check(win.Free())
			equal("the byte put", data[3*(me+1)], 9)
		})
	})
}
