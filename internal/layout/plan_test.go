package layout

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/internal/element"
)

// wide draws a message that is long enough for tiles, long lists and several stages.
// It is made of one leaf, unless it may be mixed.
func (g generator) wide(s sample, mixed bool) (sample, int, []int) {
	const mostEntries = 3000
	r := rand.New(rand.NewPCG(rapid.Uint64().Draw(g.T, "seed"), 0))
	upTo := func(most int) int { return 1 + r.IntN(max(1, min(most, []int{2, 5, 40, 400}[r.IntN(4)]))) }
	for range g.in(0, 4) {
		old, room := s, mostEntries/max(1, len(s.model.entries))
		if extent := old.model.extent(); extent > 1<<14 || extent < -1<<14 {
			break
		}
		s = sample{}
		switch length := upTo(room); r.IntN(4) {
		case 0:
			count, stride := upTo(room/length), (length+r.IntN(4))*(1-r.IntN(4)/3*2)
			for i := range count {
				s.model.place(old.model, length, i*stride*old.model.extent())
			}
			s.real = must(Vector(count, length, stride, old.real))
		case 1, 2:
			var lengths, displacements []int
			at, shortest := 0, 1+r.IntN(2)*(length-1)
			for range upTo(room / length) {
				n := shortest + r.IntN(length-shortest+1)
				lengths, displacements, at = append(lengths, n), append(displacements, at), at+n+r.IntN(5)
				s.model.place(old.model, n, displacements[len(lengths)-1]*old.model.extent())
			}
			s.real = must(Indexed(lengths, displacements, old.real))
		case 3:
			other, count, offset := old, upTo(room-length), -8*r.IntN(9)
			if mixed {
				other = g.sample(1)
			}
			_, upper := other.model.bounds()
			lower, _ := old.model.bounds()
			offset += lower - upper - (count-1)*other.model.extent()
			s.model.place(old.model, length, 0)
			s.model.place(other.model, count, offset)
			s.real = must(Struct(Field{0, length, old.real}, Field{offset, count, other.real}))
		}
	}
	count := upTo(min(mostEntries/max(1, len(s.model.entries)), 1<<20/max(1, s.model.extent(), -s.model.extent())))
	return s, count, s.model.offsets(count)
}

// checkWide tries fewer cases than check, as each is larger.
func checkWide(t *testing.T, property func(generator)) {
	turn := 0
	check(t, func(g generator) {
		if turn++; turn%5 == 0 || t.Failed() {
			property(g)
		}
	})
}

func TestCopyBetweenWideLayouts(t *testing.T) {
	forms := map[Form]bool{}
	checkWide(t, func(g generator) {
		to, toCount, toOffsets := g.wide(g.sample(2), true)
		from, fromCount, fromOffsets := to, toCount, toOffsets
		if g.in(0, 3) > 0 {
			from, fromCount, fromOffsets = g.wide(g.sample(2), true)
		}
		both := slices.Concat(toOffsets, fromOffsets)
		dst, src := newMemory(both, 1), newMemory(both, 2)
		want := dst.scattered(toOffsets, src.gather(fromOffsets))
		dstType, srcType := dst.place(to.real), src.place(from.real)
		if to.real == from.real {
			srcType = dstType
		}

		var writer, reader Walker
		writer.Reset(dstType, toCount)
		reader.Reset(srcType, fromCount)
		limits, scale := g.limits(), g.in(1, 200)
		for left := min(len(toOffsets), len(fromOffsets)); left > 0; {
			n := min(min(limits(), left)*scale, left)
			writer.Copy(dst.base(), &reader, src.base(), n)
			forms[writer.leaf.Form], left = true, left-n
		}
		if !bytes.Equal(dst.bytes, want) {
			g.Fatalf("the copy differs from the model's")
		}
	})
	if len(forms) != 3 {
		t.Errorf("the layouts had only the leaves %v", forms)
	}
}

func TestReduceBetweenLayouts(t *testing.T) {
	checkWide(t, func(g generator) {
		leaf := leaves[g.in(0, len(leaves)-1)]
		kind, op := leaf.real.Kind(), element.Max
		if kind == element.Complex64 {
			leaf, kind = leaves[2], element.Float64
		}
		if !element.Allows(op, kind) {
			op = element.MaxLoc
		} else if kind != element.Float64 {
			op = element.Sum // shows an element that is combined twice
		}
		to, toCount, toOffsets := g.wide(leaf, false)
		from, fromCount, fromOffsets := to, toCount, toOffsets
		if g.in(0, 3) > 0 {
			from, fromCount, fromOffsets = g.wide(leaf, false)
		}
		dst, src := newMemory(toOffsets, 1), newMemory(fromOffsets, 2)
		for _, noise := range [][]byte{dst.bytes, src.bytes} {
			for i := range noise {
				noise[i] &^= 0x10 // no NaN, whose bits are unspecified
			}
		}
		size := min(len(toOffsets), len(fromOffsets))
		values, operands := dst.gather(toOffsets[:size]), src.gather(fromOffsets)
		element.Reduce(op, kind, unsafe.Pointer(&values[0]), unsafe.Pointer(&operands[0]), size/kind.Size())
		want := dst.scattered(toOffsets, values)

		var writer, reader Walker
		writer.Reset(dst.place(to.real), toCount)
		reader.Reset(src.place(from.real), fromCount)
		for limits, left := g.limits(), size; left > 0; {
			n := min(limits(), left/kind.Size()) * kind.Size()
			writer.Reduce(op, kind, dst.base(), &reader, src.base(), n)
			left -= n
		}
		if !bytes.Equal(dst.bytes, want) {
			g.Fatalf("%v of %v differs from the model's", op, kind)
		}
	})
}

func TestBoundsHoldTheNextBytes(t *testing.T) {
	checkWide(t, func(g generator) {
		s, count, offsets := g.wide(g.sample(2), true)
		var w Walker
		w.Reset(s.real, count)
		for limits := g.limits(); len(offsets) > 0; {
			n := min(min(limits(), len(offsets))*7, len(offsets))
			want := shapeOf(offsets[:n])
			if low, high := w.Bounds(n); low != want.Low || high < want.High || high >= want.High+worthyBytes {
				g.Fatalf("Bounds(%d) = [%d, %d), want [%d, %d)", n, low, high, want.Low, want.High)
			}
			offsets = offsets[n:]
		}
	})
}

func TestACopyOfAPlanIsThePlan(t *testing.T) {
	checkWide(t, func(g generator) {
		s, count, offsets := g.wide(g.sample(2), true)
		m := newMemory(offsets, 1)
		placed := m.place(s.real)
		original := unsafe.Slice((*int)(unsafe.Pointer(placed.Plan())), placed.Plan().Bytes/wordBytes)
		placed.plan.Store((*Plan)(unsafe.Pointer(&slices.Clone(original)[0])))
		clear(original)

		var w Walker
		packed := make([]byte, len(offsets))
		w.Reset(placed, count)
		if w.Pack(packed, m.base()); !bytes.Equal(packed, m.gather(offsets)) {
			g.Fatalf("the packed data differs from the model's")
		}
	})
}

func TestCommonTypesTakeOneKernelCall(t *testing.T) {
	lengths, starts := listOf(1000, func(i int) int { return 1 + i*i%7%3 }), listOf(1000, func(i int) int { return 12*i + i*i*i%1009%8 })
	for name, row := range map[string]struct {
		t    *Type
		form Form
	}{
		"column":       {must(Vector(4, 1, -24, double)), Strided},
		"patch":        {must(Vector(32, 32, 100, double)), Strided},
		"small box":    {must(Subarray([]int{20, 20, 20}, []int{8, 8, 8}, []int{1, 1, 1}, RowMajor, double)), Listed},
		"short blocks": {must(Indexed(lengths, starts, double)), Listed},
		"records":      {must(Contiguous(40, must(Struct(Field{0, 1, char}, Field{8, 2, double}, Field{28, 1, cInt})))), Ragged},
	} {
		var w Walker
		if w.Reset(row.t, 1); w.leaf.Form != row.form || w.leaf.size() < row.t.Size() {
			t.Errorf("%s: the first leaf is %+v, want form %d and %d bytes", name, *w.leaf, row.form, row.t.Size())
		}
	}
}

// doubling returns a type whose data doubles with each level, and whose description does not.
func doubling(levels int) *Type {
	t := cInt
	for range levels {
		t = must(Struct(Field{0, 1, t}, Field{t.Extent() + 4, 1, char}, Field{t.Extent() + 8, 1, t}))
	}
	return t
}

func TestPlansGrowWithTheDescriptionOnly(t *testing.T) {
	const blocks = 20_000
	scattered := listOf(blocks, func(i int) int { return 4000*i + i*i%7 })
	pair := Of(element.Int16Int32)
	for name, row := range map[string]struct {
		t     *Type
		bytes int
	}{
		"vector":           {must(Vector(1<<40, 1, 2, double)), 256},
		"cube":             {must(Subarray([]int{4096, 4096, 4096}, []int{4000, 4000, 3}, []int{1, 1, 1}, RowMajor, double)), 256},
		"array of structs": {must(Contiguous(1<<40+77, pair)), 4096},
		"struct of itself": {doubling(40), 64 << 10},
		"list":             {must(IndexedBlock(1, scattered, double)), 8*blocks + 256},
		"list of arrays":   {must(Indexed(listOf(blocks, func(i int) int { return 200 + i*i%1000 }), scattered, pair)), 512 * blocks},
	} {
		if got := row.t.Plan().Bytes; got > row.bytes {
			t.Errorf("%s: the plan has %d bytes, want at most %d", name, got, row.bytes)
		}
	}
}

func TestDeepPlans(t *testing.T) {
	s := leaves[4]
	for s.real.instance.depth < maxDepth {
		old := s
		s = sample{}
		s.model.place(leaves[4].model, 40, 0)
		s.model.place(old.model, 1, 400)
		fields := []Field{{0, 40, leaves[4].real}, {400, 1, old.real}}
		// So many parts that they are not spliced into the next level.
		for i := range maxSpliced {
			fields = append(fields, Field{-8 * (1 + 2*i*i + 10_000*old.real.instance.depth), 1, leaves[4].real})
			s.model.place(leaves[4].model, 1, fields[len(fields)-1].Offset)
		}
		s.real = must(Struct(fields...))
	}
	offsets := s.model.offsets(1)
	m := newMemory(offsets, 1)
	placed, packed := m.place(s.real), noise(len(offsets), 2)
	if depth := placed.Plan().Depth; depth < maxDepth/2 || depth > maxDepth {
		t.Fatalf("the plan's depth is %d", depth)
	}
	want := m.scattered(offsets, packed)
	Copy(m.base(), placed, 1, unsafe.Pointer(&packed[0]), char, len(packed))
	if !bytes.Equal(m.bytes, want) {
		t.Error("the copy differs from the model's")
	}
}
