package region

import (
	"bytes"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/testing/child"
)

const partSize = 1 << PartShift

func TestRunsOfABitmap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const parts = 3 * 64
		b := make(bitmap, parts/64)
		for range rapid.IntRange(0, 4).Draw(t, "runs") {
			first := rapid.IntRange(0, parts-1).Draw(t, "first")
			b.set(first, rapid.IntRange(first, parts-1).Draw(t, "last"))
		}
		for part := range parts {
			start, end := part, part
			for ; start > 0 && b.has(start-1); start-- {
			}
			for ; end < parts && b.has(end); end++ {
			}
			if b.runStart(part) != start || b.runEnd(part) != end {
				t.Fatalf("part %d: got [%d, %d), want [%d, %d)", part, b.runStart(part), b.runEnd(part), start, end)
			}
		}
	})
}

// ask does as an origin and the agent would, and returns what is then mappable around the range.
func ask(t *testing.T, g *Registry, hot Range, onlyRead bool) Range {
	t.Helper()
	r, err := g.Find(hot.Start)
	child.Must(t, err)
	request, ok := r.Ask(hot, onlyRead)
	if _, twice := r.Ask(hot, onlyRead); !ok || twice {
		t.Fatalf("asking gave %v, and asking again %v", ok, twice)
	}
	g.Accept(request)()
	r, err = g.Find(hot.Start)
	child.Must(t, err)
	return g.Mappable(&r, hot.Start)
}

func TestPartsJoinUpAndAreReleased(t *testing.T) {
	memory, err := unix.Mmap(-1, 0, 15*partSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	child.Must(t, err)
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // a kernel may have none
	memory = memory[100:]
	copy(memory, bytes.Repeat([]byte{7}, len(memory)))
	g := adopting(t, settings.AdoptAuto, func() {})
	start := attach(t, g, memory)
	first := (start + 3*partSize) &^ (partSize - 1)
	part := func(i uint64) Range { return Range{first + i*partSize, first + (i+1)*partSize} }
	for _, step := range []struct{ hot, want Range }{
		{Range{first + 8, first + 16}, part(0)},
		{part(2), part(2)},
		{part(1), Range{first, part(2).End}},
	} {
		if got := ask(t, g, step.hot, false); got != step.want {
			t.Fatalf("after asking for %x, %x is mappable, want %x", step.hot, got, step.want)
		}
	}
	if wantState(t, g, start, Private); inSegment(t, g, first) != 7 || inSegment(t, g, first-1) != 0 {
		t.Error("the segment does not hold just the parts")
	}
	child.Must(t, g.Adopt(start))
	if leases := g.byIndex[wantState(t, g, start, Adopted).index].leases; len(leases) != 1 {
		t.Errorf("the whole has %d leases, each a freeze to release", len(leases))
	}
	child.Must(t, g.Detach(unsafe.Pointer(&memory[0])))
	if bytes.Count(memory, []byte{7}) != len(memory) {
		t.Error("the data has changed")
	}
}

func TestLateAndBadRequestsDoNothing(t *testing.T) {
	g, memory := adopting(t, settings.AdoptAuto, func() { t.Error("swapped pages") }), make([]byte, 4*partSize)
	start := attach(t, g, memory)
	whole := Range{start, start + 4*partSize}
	for _, request := range []Request{{Range: whole}, {Range: whole, Index: 99}, {Range: Range{whole.End, whole.Start}, Index: 1}, {Index: 1}} {
		g.Accept(request)()
	}
	late := g.Accept(Request{Range: whole, Index: 1})
	g.Close()
	late()
}
