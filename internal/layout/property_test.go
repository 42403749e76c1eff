package layout

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/internal/element"
)

func check(t *testing.T, property func(generator)) {
	rapid.Check(t, func(t *rapid.T) { property(generator{t}) })
}

func TestBoundsMatchTheModel(t *testing.T) {
	check(t, func(g generator) {
		s, count, offsets := g.message()
		if got, err := s.real.Measure(count); err != nil || got != shapeOf(offsets) {
			g.Fatalf("Measure(%d) = %+v, %v; want %+v", count, got, err, shapeOf(offsets))
		}
		lower, upper := s.model.bounds()
		one := shapeOf(s.model.offsets(1))
		if got, want := summarise(s.real), (summary{one.Size, lower, upper - lower, one.Low, one.High}); got != want {
			g.Fatalf("got %+v, want %+v", got, want)
		}
		if len(s.model.entries) == 0 {
			return
		}
		kind := s.model.entries[0].kind
		if slices.ContainsFunc(s.model.entries, func(e entry) bool { return e.kind != kind }) {
			kind = element.Mixed
		}
		if s.real.Kind() != kind {
			g.Fatalf("Kind() = %v, want %v", s.real.Kind(), kind)
		}
	})
}

// limits draws a few sizes and returns them in turn for ever.
func (g generator) limits() func() int {
	sizes := rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 70), rapid.Just(math.MaxInt)), 1, 4).Draw(g.T, "limits")
	turn := 0
	return func() int {
		turn++
		return sizes[turn%len(sizes)]
	}
}

func TestNextVisitsEveryByteInOrder(t *testing.T) {
	var c Cursor // shared, so that Reset meets whatever the last walk left
	check(t, func(g generator) {
		s, count, want := g.message()
		limits := g.limits()
		c.Reset(s.real, count)
		var got []int
		for {
			limit := limits()
			r, ok := c.Next(limit)
			if !ok {
				break
			}
			if r.Block < 1 || r.Count < 1 || r.size() > limit || len(got) >= len(want) {
				g.Fatalf("Next(%d) = %+v after %d of %d bytes", limit, r, len(got), len(want))
			}
			for i := range r.size() {
				got = append(got, r.Offset+i/r.Block*r.Stride+i%r.Block)
			}
		}
		if !slices.Equal(got, want) {
			g.Fatalf("visited %v, want %v", got, want)
		}
		c.Reset(s.real, count)
		c.Next(limits())
	})
}

func noise(size int, seed byte) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

// memory is noise around the given offsets, with a margin to catch strays.
type memory struct {
	bytes  []byte
	origin int // the index of offset 0, which may be outside
}

func newMemory(offsets []int, seed byte) memory {
	const margin = 64
	s := shapeOf(offsets)
	return memory{noise(s.High-s.Low+2*margin, seed), margin - s.Low}
}

func (m memory) base() unsafe.Pointer { return unsafe.Pointer(&m.bytes[0]) }

// place moves t to m's origin. Moving the base would take it out of its allocation.
func (m memory) place(t *Type) *Type {
	return must(Resized(0, t.Extent(), must(HIndexedBlock(1, []int{m.origin}, t))))
}

func (m memory) gather(offsets []int) (packed []byte) {
	for _, offset := range offsets {
		packed = append(packed, m.bytes[m.origin+offset])
	}
	return packed
}

// scattered returns a copy of m with packed stored at offsets, until either ends.
func (m memory) scattered(offsets []int, packed []byte) []byte {
	result := slices.Clone(m.bytes)
	for i := range min(len(offsets), len(packed)) {
		result[m.origin+offsets[i]] = packed[i]
	}
	return result
}

// inPieces cuts packed at the limits.
func inPieces(packed []byte, limits func() int, visit func([]byte)) {
	for len(packed) > 0 {
		n := min(limits(), len(packed))
		visit(packed[:n])
		packed = packed[n:]
	}
}

func TestPackAndUnpack(t *testing.T) {
	check(t, func(g generator) {
		s, count, offsets := g.message()
		m := newMemory(offsets, 1)
		moved, base := m.place(s.real), m.base()
		const spare = 5 // bytes beyond the data, which neither may touch

		var c Walker
		packed := noise(len(offsets)+spare, 2)
		want := append(m.gather(offsets), packed[len(offsets):]...)
		c.Reset(moved, count)
		inPieces(packed, g.limits(), func(piece []byte) { c.Pack(piece, base) })
		if !bytes.Equal(packed, want) {
			g.Fatalf("packed %v, want %v", packed, want)
		}

		packed = noise(len(packed), 3)
		want = m.scattered(offsets, packed)
		c.Reset(moved, count)
		inPieces(packed, g.limits(), func(piece []byte) { c.Unpack(base, piece) })
		if !bytes.Equal(m.bytes, want) {
			g.Fatalf("unpacked %v, want %v", m.bytes, want)
		}
	})
}

func TestCopyBetweenLayouts(t *testing.T) {
	check(t, func(g generator) {
		to, toCount, toOffsets := g.message()
		from, fromCount, fromOffsets := g.message()
		switch g.in(0, 4) {
		case 2: // one type on both sides
			from, fromOffsets = to, to.model.offsets(fromCount)
		case 3: // one long block
			from, fromCount, fromOffsets = leaves[0], len(toOffsets), leaves[0].model.offsets(len(toOffsets))
		}
		if g.in(0, 1) == 1 {
			to, toCount, toOffsets, from, fromCount, fromOffsets = from, fromCount, fromOffsets, to, toCount, toOffsets
		}
		both := slices.Concat(toOffsets, fromOffsets)
		dst, src := newMemory(both, 1), newMemory(both, 2)
		want := dst.scattered(toOffsets, src.gather(fromOffsets))

		dstType, srcType := dst.place(to.real), src.place(from.real)
		if to.real == from.real {
			srcType = dstType
		}
		Copy(dst.base(), dstType, toCount, src.base(), srcType, fromCount)
		if !bytes.Equal(dst.bytes, want) {
			g.Fatalf("copied %v, want %v", dst.bytes, want)
		}
	})
}
