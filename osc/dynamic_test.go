package osc_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

var pageSize = os.Getpagesize()

// attachParts returns an array of which only the given ranges of elements are attached.
func attachParts(j job, n int, parts ...[2]int) *array[int64] {
	a := &array[int64]{Window: must(osc.CreateDynamic(j)), job: j, local: make([]int64, n)}
	for _, part := range parts {
		must(osc.Attach(a.Window, a.local[part[0]:part[1]]))
	}
	a.starts = gather(j.Comm, addressOf(a.local))
	return a
}

// settled returns the error of an operation, which another node reports at the flush.
func settled(w *osc.Window, rank int, err error) error {
	if err != nil {
		return err
	}
	return w.Flush(rank)
}

var attachmentBehaviours = []behaviour{
	{"spanning", spanningAttachments},
	{"duplicates", duplicateAttachments},
	{"new pages at an old address", newPagesAtAnOldAddress},
	{"beside busy ones", attachingBesideBusyOnes},
}

func spanningAttachments(j job) {
	// Two that adjoin, one that overlaps the second, one inside that, then a gap.
	a := attachParts(j, 20, [2]int{0, 4}, [2]int{4, 8}, [2]int{6, 12}, [2]int{7, 9}, [2]int{13, 20})
	aroundGap := must(datatype.Vector(3, 1, 7, datatype.Int64))
	back := make([]int64, 12)
	for _, mapped := range []int{-1, 5} {
		clear(a.local)
		a.passively(func() {
			if mapped >= 0 { // one of them may now take a better route than the others
				_, _ = osc.SharedQueryAt[int64](a.Window, j.right, a.disp(j.right, mapped))
			}
			check(settled(a.Window, j.right, a.put(ramp(0, 12), j.right, 0)))
			check(a.accumulate(repeat[int64](2, 12), j.right, 0, osc.Product))
			check(a.accumulate([]int64{1}, j.right, 5, osc.Sum))
			check(a.accumulate(repeat[int64](10, 12), j.right, 0, osc.Product))
			check(a.Accumulate(osc.Slice(ramp(1, 3)), a.at(j.right, 1, 1, aroundGap), osc.Sum))
			check(a.getAccumulate(nil, back, j.right, 0, osc.NoOp))
			refused(settled(a.Window, j.right, a.put(ramp(1, 3), j.right, 11)), osc.ErrRange, fmt.Sprintf("%#x", a.disp(j.right, 12)))
		})
		want := []int64{0, 21, 40, 60, 80, 110, 120, 140, 162, 180, 200, 220, 0, 0, 0, 3, 0, 0, 0, 0}
		same("the memory", a.local, want)
		same("what came back", back, want[:12])
	}
	check(a.Free()) // with everything still attached
}

func duplicateAttachments(j job) {
	a := attachParts(j, 8, [2]int{0, 4}, [2]int{0, 4}, [2]int{0, 8})
	for _, attached := range []int{8, 4, 4, 0} {
		a.passively(func() {
			_, _ = a.query(j.right)
			check(a.put(ramp(attached, attached), j.right, 0))
			refused(settled(a.Window, j.right, a.put([]int64{-1}, j.right, attached)), osc.ErrRange)
		})
		same("the memory", a.local[:attached], ramp(attached, attached))
		if err := osc.Detach(a.Window, a.local); attached > 0 {
			check(err)
		} else {
			refused(err, osc.ErrRange, fmt.Sprintf("%#x", addressOf(a.local)))
		}
	}
	check(a.Free())

	// The length tells them apart. Go gives an empty slice at the end the address of the start.
	a = attachParts(j, 8, [2]int{0, 2}, [2]int{8, 8}, [2]int{0, 8})
	check(osc.Detach(a.Window, a.local[:2]))
	check(osc.Detach(a.Window, a.local[8:]))
	a.fenced(func() { check(a.put(ramp(1, 8), j.right, 0)) })
	same("the memory", a.local, ramp(1, 8))
	check(a.Free())
}

// The owner moves the old pages aside, where a write by a peer that still reached them would show.
func newPagesAtAnOldAddress(j job) {
	size := 2 * pageSize
	const private = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	memory := must(unix.Mmap(-1, 0, 2*size, unix.PROT_READ|unix.PROT_WRITE, private))
	current, aside := memory[:size], memory[size:]
	a := &array[byte]{Window: must(osc.CreateDynamic(j)), job: j, starts: gather(j.Comm, addressOf(current))}
	check(a.LockAll())
	for round := range byte(4) {
		copy(current, repeat(round, size))
		must(osc.Attach(a.Window, current))
		j.barrier()
		back := make([]byte, size)
		check(settled(a.Window, j.right, a.get(back, j.right, 0)))
		same("the new pages", back, repeat(round, size))
		if theirs, err := a.query(j.right); err == nil {
			same("the new pages, by pointer", theirs, back)
		}
		check(settled(a.Window, j.right, a.put(repeat(round+100, size), j.right, 0)))
		j.barrier()
		if round > 0 {
			same("the old pages", aside, repeat(round+99, size))
		}

		check(osc.Detach(a.Window, current))
		same("the pages after Detach", current, repeat(round+100, size))
		must(unix.MremapPtr(pointerTo(current), uintptr(size), pointerTo(aside), uintptr(size), unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED))
		must(unix.MmapPtr(-1, 0, pointerTo(current), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, private|unix.MAP_FIXED))
		if j.barrier(); round%2 == 0 {
			refused(settled(a.Window, j.right, a.put([]byte{1}, j.right, 0)), osc.ErrRange)
			refused(errorOf(osc.FetchAndOp(a.Window, byte(1), j.right, a.disp(j.right, 0), osc.Sum)), osc.ErrRange)
			j.barrier()
		}
	}
	check(a.Free())
	check(unix.Munmap(memory))
}

// Goroutines go back and forth between attachments, while the owner keeps changing its table.
func attachingBesideBusyOnes(j job) {
	const parts = 4
	rounds := scaled(500, 20)
	a := attachParts(j, 1000, tabulate(parts, func(i int) [2]int { return [2]int{2 * i, 2*i + 1} })...)
	a.passively(func() {
		var working atomic.Int32
		working.Store(2)
		together(3, func(g int) {
			for i := 0; g == 2 && working.Load() > 0; i++ {
				spare := a.local[2*parts+i%900:][:i%50]
				must(osc.Attach(a.Window, spare))
				nap()
				check(osc.Detach(a.Window, spare))
			}
			for i := 0; g < 2 && i < rounds*parts; i++ {
				part := (i + g) % parts
				check(a.accumulate([]int64{int64(part + 1)}, j.right, 2*part, osc.Sum))
			}
			working.Add(-1)
		})
	})
	n := int64(2 * rounds)
	same("the sums", a.local[:2*parts], []int64{n, 0, 2 * n, 0, 3 * n, 0, 4 * n, 0})
	check(a.Free())
}

// Goroutines share the attachment that their rank last used, and each replaces it under the other.
func TestGoroutinesOnDifferentAttachments(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		w := must(osc.CreateDynamic(world))
		// The first is adopted, the second is not: their mappings lie at different distances from the owner's.
		parts := [][]int64{make([]int64, 4), must(osc.AllocMem[int64](4))}
		addresses := gather(world, must(osc.Attach(w, parts[0])), must(osc.Attach(w, parts[1])))
		rounds := scaled(400_000, 2000)
		check(w.Fence())
		if world.Rank() == 0 {
			together(2, func(g int) {
				for range rounds {
					check(osc.Accumulate(w, []int64{int64(g + 1)}, 1, addresses[2+g], osc.Sum))
				}
			})
		}
		if check(w.Fence()); world.Rank() == 1 {
			same("the sums", slices.Concat(parts...), []int64{int64(rounds), 0, 0, 0, int64(2 * rounds), 0, 0, 0})
		}
		check(w.Free())
	}, adoptable, ranks.Env("SHMRMA_ADOPT=always"))
}

func TestManyAttachments(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		// In each group of eight elements, two attachments adjoin, a third overlaps, and the last element is in none.
		groups := scaled(33_334, 1000)
		var parts [][2]int
		for i := 0; i < 8*groups; i += 8 {
			parts = append(parts, [2]int{i, i + 2}, [2]int{i + 2, i + 5}, [2]int{i + 4, i + 7})
		}
		// Rank 0 attaches in ascending order, which would make a naive tree a list.
		if world.Rank() == 1 {
			rand.New(rand.NewPCG(1, 2)).Shuffle(len(parts), func(a, b int) { parts[a], parts[b] = parts[b], parts[a] })
		}
		j := newJob(world, setup{}, dynamic)
		a := attachParts(j, 8*groups, parts...)
		a.passively(func() {
			for i := 0; i < 8*groups; i += 8 {
				check(a.put(ramp(i, 7), j.right, i))
				refused(a.put([]int64{-1}, j.right, i+7), osc.ErrRange)
			}
			for _, i := range []int{0, 8 * (groups / 2), 8 * (groups - 1)} {
				same("a pointer's view", must(osc.SharedQueryAt[int64](a.Window, j.right, a.disp(j.right, i+3))), ramp(i+3, 2))
			}
		})
		for _, part := range parts {
			if part[0]%16 < 8 {
				check(osc.Detach(a.Window, a.local[part[0]:]))
			}
		}
		a.passively(func() {
			for i := 0; i < 8*groups; i += 8 {
				if old, err := a.fetchAndOp(0, j.right, i+4, osc.NoOp); i%16 < 8 {
					refused(err, osc.ErrRange)
				} else {
					equal("an attached value", must(old, err), int64(i+4))
				}
			}
		})
		check(a.Free())
		same("the memory", a.local, tabulate(8*groups, func(i int) int64 { return int64(i * (1 - i%8/7)) }))
	})
}

func TestAttachmentsKeepGoMemoryAlive(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		const n = 1000
		w := must(osc.CreateDynamic(world))
		other := 1 - world.Rank()
		address := gather(world, must(osc.Attach(w, ramp(0, n))))[other]
		for range 20 {
			runtime.GC()
			runtime.KeepAlive(tabulate(20, func(int) []int64 { return repeat[int64](-1, n) }))
		}
		back := make([]int64, n)
		check(w.Fence())
		check(osc.Get(w, back, other, address))
		check(w.Free())
		same("memory that only the window refers to", back, ramp(0, n))
	})
}

func BenchmarkAttachDetach(b *testing.B) {
	for _, others := range []int{0, 100_000} {
		b.Run(fmt.Sprint("beside ", others), func(b *testing.B) {
			w := must(osc.CreateDynamic(must(comm.Self())))
			data := make([]int64, 2*others+2)
			for i := range others {
				must(osc.Attach(w, data[2*i:][:1]))
			}
			for i := 0; b.Loop(); i++ {
				part := data[i*7919%(others+1)*2+1:][:1]
				must(osc.Attach(w, part))
				check(osc.Detach(w, part))
			}
			check(w.Free())
		})
	}
}
