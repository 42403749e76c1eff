package layout

import (
	"flag"
	"log"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/internal/element"
)

// TestMain sets defaults that the command line can override.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

func must(t *Type, err error) *Type {
	if err != nil {
		panic(err)
	}
	return t
}

// A model is a type map as the standard defines it, one entry per element.
type model struct {
	entries      []entry
	lower, upper []int // markers
}

type entry struct {
	offset, size, align int
	kind                element.Kind
}

// place appends count consecutive instances of old, the first at offset.
func (m *model) place(old model, count, offset int) {
	extent := old.extent()
	for i := range count {
		at := offset + i*extent
		for _, e := range old.entries {
			e.offset += at
			m.entries = append(m.entries, e)
		}
		if old.lower != nil {
			m.lower = append(m.lower, slices.Min(old.lower)+at)
			m.upper = append(m.upper, slices.Max(old.upper)+at)
		}
	}
}

func (m model) resized(lowerBound, extent int) model {
	return model{m.entries, []int{lowerBound}, []int{lowerBound + extent}}
}

// offsets lists every byte of count instances, in order.
func (m model) offsets(count int) (offsets []int) {
	var all model
	all.place(m, count, 0)
	for _, e := range all.entries {
		for i := range e.size {
			offsets = append(offsets, e.offset+i)
		}
	}
	return offsets
}

func (m model) bounds() (lower, upper int) {
	if m.lower != nil {
		return slices.Min(m.lower), slices.Max(m.upper)
	}
	if len(m.entries) == 0 {
		return 0, 0
	}
	lower, upper, align := m.entries[0].offset, m.entries[0].offset, 1
	for _, e := range m.entries {
		lower, upper, align = min(lower, e.offset), max(upper, e.offset+e.size), max(align, e.align)
	}
	for (upper-lower)%align != 0 {
		upper++
	}
	return lower, upper
}

func (m model) extent() int {
	lower, upper := m.bounds()
	return upper - lower
}

func shapeOf(offsets []int) Shape {
	if len(offsets) == 0 {
		return Shape{Dense: true}
	}
	s := Shape{Size: len(offsets), Low: slices.Min(offsets), High: slices.Max(offsets) + 1, Dense: true}
	for i, offset := range offsets {
		s.Dense = s.Dense && offset == s.Low+i
	}
	return s
}

// A sample is one type, built both ways.
type sample struct {
	real  *Type
	model model
}

// leaf makes a predefined type of members given as offset, size and alignment.
func leaf(k element.Kind, members ...[3]int) sample {
	s := sample{real: Of(k)}
	for _, m := range members {
		s.model.entries = append(s.model.entries, entry{m[0], m[1], m[2], k})
	}
	return s
}

var leaves = []sample{
	leaf(element.Uint8, [3]int{0, 1, 1}),
	leaf(element.Int16, [3]int{0, 2, 2}),
	leaf(element.Float64, [3]int{0, 8, 8}),
	leaf(element.Complex64, [3]int{0, 8, 4}),
	leaf(element.Int16Int32, [3]int{0, 2, 2}, [3]int{4, 4, 4}),
	leaf(element.Float64Int32, [3]int{0, 8, 8}, [3]int{8, 4, 4}),
}

// A generator draws random types.
type generator struct{ *rapid.T }

func (g generator) in(low, high int) int { return rapid.IntRange(low, high).Draw(g.T, "n") }

// count is rarely 0, as an empty level hides all those below it.
func (g generator) count(most int) int {
	if g.in(0, 30) == 17 {
		return 0
	}
	return g.in(1, most)
}

// unit draws whether a constructor counts in bytes, and returns the bytes per step.
func (g generator) unit(old sample) (unit, int) {
	if g.in(0, 1) == 0 {
		return inBytes, 1
	}
	return inExtents, old.model.extent()
}

func (g generator) sample(depth int) sample {
	s := leaves[g.in(0, len(leaves)-1)]
	constructors := []func(sample) sample{
		g.vector, g.indexed, g.structure, g.darray, g.subarray, g.indexedBlock, g.resized, g.contiguous, g.dup,
	}
	for range g.in(0, depth) {
		if len(s.model.entries) > 150 || max(s.model.extent(), -s.model.extent()) > 4000 {
			break
		}
		old := s
		s = constructors[g.in(0, len(constructors)-1)](old)
		if err := old.real.Free(); err != nil && !old.real.predefined {
			g.Fatal(err)
		}
	}
	return s
}

func (g generator) dup(old sample) sample { return sample{must(Dup(old.real)), old.model} }

func (g generator) resized(old sample) sample {
	lowerBound, extent := g.in(-9, 9), g.in(-20, 40)
	return sample{must(Resized(lowerBound, extent, old.real)), old.model.resized(lowerBound, extent)}
}

func (g generator) contiguous(old sample) (s sample) {
	count := g.count(4)
	s.model.place(old.model, count, 0)
	s.real = must(Contiguous(count, old.real))
	return s
}

func (g generator) vector(old sample) (s sample) {
	count, length, stride := g.count(4), g.count(3), g.in(-9, 17)
	u, step := g.unit(old)
	for i := range count {
		s.model.place(old.model, length, i*stride*step)
	}
	construct := Vector
	if u == inBytes {
		construct = HVector
	}
	s.real = must(construct(count, length, stride, old.real))
	return s
}

// list draws a pattern of blocks, repeats it, and sometimes spoils the result.
func (g generator) list() (lengths, displacements []int) {
	for range g.count(3) {
		lengths, displacements = append(lengths, g.count(2)), append(displacements, g.in(-6, 9))
	}
	period, stride := len(lengths), g.in(-4, 12)
	for i := range period * g.in(0, 3) {
		lengths, displacements = append(lengths, lengths[i]), append(displacements, displacements[i]+stride)
	}
	if g.in(0, 2) == 0 {
		at := g.in(0, len(lengths))
		return slices.Insert(lengths, at, g.count(2)), slices.Insert(displacements, at, g.in(-6, 20))
	}
	return lengths, displacements
}

func (g generator) indexed(old sample) (s sample) {
	lengths, displacements := g.list()
	u, step := g.unit(old)
	for i, d := range displacements {
		s.model.place(old.model, lengths[i], d*step)
	}
	construct := Indexed
	if u == inBytes {
		construct = HIndexed
	}
	s.real = must(construct(lengths, displacements, old.real))
	return s
}

func (g generator) indexedBlock(old sample) (s sample) {
	_, displacements := g.list()
	length := g.count(2)
	u, step := g.unit(old)
	for _, d := range displacements {
		s.model.place(old.model, length, d*step)
	}
	construct := IndexedBlock
	if u == inBytes {
		construct = HIndexedBlock
	}
	s.real = must(construct(length, displacements, old.real))
	return s
}

func (g generator) structure(old sample) (s sample) {
	var fields []Field
	end := 0
	for range g.count(3) {
		member, count, offset := old, g.count(2), end
		if g.in(0, 1) == 1 {
			member = g.sample(1)
		}
		if g.in(0, 1) == 1 {
			offset = g.in(-30, 60)
		}
		s.model.place(member.model, count, offset)
		fields = append(fields, Field{offset, count, member.real})
		end = offset + count*member.model.extent()
	}
	s.real = must(Struct(fields...))
	return s
}

// selection visits a whole array in memory order, and keeps the elements whose
// index is wanted in every dimension.
func selection(old model, sizes []int, order Order, wanted func(dimension, index int) bool) (m model) {
	total, extent := 1, old.extent()
	for _, size := range sizes {
		total *= size
	}
	for position := range total {
		rest, keep := position, true
		for d := range sizes {
			if order == RowMajor {
				d = len(sizes) - 1 - d
			}
			keep = keep && wanted(d, rest%sizes[d])
			rest /= sizes[d]
		}
		if keep {
			m.place(old, 1, position*extent)
		}
	}
	return m.resized(0, total*extent)
}

func (g generator) subarray(old sample) sample {
	var sizes, subsizes, starts []int
	for range g.in(1, 3) {
		start, subsize := g.in(0, 2), g.count(3)
		sizes, subsizes, starts = append(sizes, start+subsize+g.in(0, 1)), append(subsizes, subsize), append(starts, start)
	}
	order := Order(g.in(0, 1))
	return sample{
		must(Subarray(sizes, subsizes, starts, order, old.real)),
		selection(old.model, sizes, order, func(d, i int) bool { return starts[d] <= i && i < starts[d]+subsizes[d] }),
	}
}

func (g generator) darray(old sample) sample {
	var dimensions []Dimension
	var sizes, lengths, coordinates []int
	rank, n := 0, g.in(1, 3)
	for range n {
		d := Dimension{Size: g.count(18 / n), Processes: g.in(1, 3), Distribution: Cyclic - Distribution(g.in(0, 2))}
		length := map[Distribution]int{Undistributed: d.Size, Block: (d.Size + d.Processes - 1) / d.Processes, Cyclic: 1}[d.Distribution]
		if d.Distribution != Undistributed && g.in(0, 1) == 1 {
			length += g.in(0, 2)
			d.BlockLength = length
		}
		coordinate := g.in(0, d.Processes-1)
		rank = rank*d.Processes + coordinate
		dimensions, sizes = append(dimensions, d), append(sizes, d.Size)
		lengths, coordinates = append(lengths, length), append(coordinates, coordinate)
	}
	order := Order(g.in(0, 1))
	return sample{
		must(Darray(rank, dimensions, order, old.real)),
		selection(old.model, sizes, order, func(d, i int) bool { return i/lengths[d]%dimensions[d].Processes == coordinates[d] }),
	}
}

// tower draws a type with more loops than a cursor keeps frames for.
func (g generator) tower() sample {
	s := leaves[0]
	for range keptFrames + 3 {
		var next sample
		fields := []Field{{g.in(0, 3), 2, s.real}, {g.in(-9, -2), 1, leaves[1].real}}
		members := []model{s.model, leaves[1].model}
		for _, i := range [][]int{{0, 1}, {1, 0}, {1, 0, 1}}[g.in(0, 2)] {
			next.model.place(members[i], fields[i].Count, fields[i].Offset)
			fields = append(fields, fields[i])
		}
		next.real = must(Struct(fields[2:]...))
		s = next
	}
	return s
}

// message draws a type and a count, and returns the offsets of their bytes too.
func (g generator) message() (sample, int, []int) {
	s := g.sample(5)
	if g.in(0, 20) == 11 {
		s = g.tower()
	}
	count := g.count(3)
	return s, count, s.model.offsets(count)
}
