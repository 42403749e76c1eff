package osc_test

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/osc"
)

// A program is plain data, so that rank 0 can send it to the others.
type program struct {
	Ranks  int
	Flavor flavor
	Wide   bool // the elements are int64 rather than int16
	Epochs []epochPlan
}

// programLength is the number of elements on each rank, few enough for calls to meet.
const programLength = 96

type epochPlan struct {
	Kind  string
	Calls []call
}

type call struct {
	Kind           string
	Origin, Target int
	Op             int // an index into integerOps
	Position, Data int
	Request        bool
	Layout         []wrapper // of the target, from the element outwards
	Count          int
	Local          [2]string // the layouts of the operand and of the result
}

// A wrapper makes a datatype of another, without overlap.
type wrapper struct {
	Kind    string
	A, B, C int
}

func programs(flavors []flavor) *rapid.Generator[program] {
	pick := func(t *rapid.T, label string, names ...string) string { return rapid.SampledFrom(names).Draw(t, label) }
	between := func(t *rapid.T, label string, low, high int) int { return rapid.IntRange(low, high).Draw(t, label) }
	wrappers := rapid.Custom(func(t *rapid.T) wrapper {
		return wrapper{pick(t, "wrapper", "vector", "backwards", "indexed", "subarray"), between(t, "a", 1, 3), between(t, "b", 1, 3), between(t, "c", 0, 2)}
	})
	return rapid.Custom(func(t *rapid.T) program {
		n := 5 - between(t, "idle ranks", 1, 4)
		calls := rapid.Custom(func(t *rapid.T) call {
			local := func() string { return pick(t, "local", "dense", "target's", "strided", "backwards", "scattered") }
			return call{
				Kind:   pick(t, "call", "accumulate", "fetch", "put", "get", "fetch one", "swap", "flush", "query"),
				Origin: between(t, "origin", 0, n-1), Target: between(t, "target", 0, n-1),
				Op:       between(t, "op", 0, len(integerOps[int]())-1),
				Position: between(t, "position", 0, programLength), Data: between(t, "data", -9, 9),
				Request: rapid.Bool().Draw(t, "request"),
				Layout:  rapid.SliceOfN(wrappers, 0, 3).Draw(t, "layout"), Count: between(t, "count", 1, 3),
				Local: [2]string{local(), local()},
			}
		})
		epochs := rapid.Custom(func(t *rapid.T) epochPlan {
			return epochPlan{pick(t, "epoch", "fence", "lock all", "group", "locks"), rapid.SliceOfN(calls, 1, 40).Draw(t, "calls")}
		})
		return program{n, rapid.SampledFrom(flavors).Draw(t, "flavor"), rapid.Bool().Draw(t, "wide"), rapid.SliceOfN(epochs, 1, 6).Draw(t, "epochs")}
	})
}

// A shape is a datatype, beside the list of element offsets that it should stand for.
type shape struct {
	*datatype.Type
	offsets []int
	unit    *datatype.Type // of one element
}

func elementShape[T datatype.Element]() shape {
	return shape{datatype.Of[T](), []int{0}, datatype.Of[T]()}
}

// placed returns the shape of a type that has an instance of s at each of the slots.
func (s shape) placed(t *datatype.Type, slots []int) shape {
	all := shape{Type: t, unit: s.unit}
	for _, slot := range slots {
		for _, offset := range s.offsets {
			all.offsets = append(all.offsets, slot*s.Extent()/s.unit.Size()+offset)
		}
	}
	return all
}

func (s shape) vector(count, length, stride int) shape {
	return s.placed(must(datatype.Vector(count, length, stride, s.Type)),
		tabulate(count*length, func(i int) int { return i/length*stride + i%length }))
}

func (s shape) wrapped(w wrapper) shape {
	switch w.Kind {
	case "vector":
		return s.vector(w.A, w.B, w.B+w.C)
	case "backwards":
		return s.vector(w.A, w.B, -w.B-w.C)
	case "indexed":
		first := tabulate(w.A, func(i int) int { return w.C + i })
		second := tabulate(w.B, func(i int) int { return i - w.B })
		return s.placed(must(datatype.Indexed([]int{w.A, 0, w.B}, []int{w.C, 99, -w.B}, s.Type)), slices.Concat(first, second))
	}
	columns := w.B + w.C
	return s.placed(must(datatype.Subarray([]int{w.A + 1, columns}, []int{w.A, w.B}, []int{1, w.C}, datatype.RowMajor, s.Type)),
		tabulate(w.A*w.B, func(i int) int { return (1+i/w.B)*columns + w.C + i%w.B }))
}

// like returns a shape of the given kind, with as many elements as s.
func (s shape) like(kind string) shape {
	one, n := shape{s.unit, []int{0}, s.unit}, len(s.offsets)
	switch kind {
	case "dense":
		return one.vector(1, n, n)
	case "strided":
		return one.vector(n, 1, 3)
	case "backwards":
		length := 2 - n%2
		return one.vector(n/length, length, -3)
	case "scattered":
		slots := tabulate(n, func(i int) int { return (2*i + i*i%3%2) * (1 - i%2*2) })
		return one.placed(must(datatype.IndexedBlock(1, slots, s.unit)), slots)
	}
	return s
}

// A sample is memory that holds a shape, with a spare element at each end.
type sample[T integer] struct {
	shape
	data  []T
	start int
}

func newSample[T integer](s shape, seed int) sample[T] {
	low, high := min(0, slices.Min(s.offsets)), max(0, slices.Max(s.offsets))
	return sample[T]{s, tabulate(high-low+3, func(i int) T { return T((seed + i*i) % 11) }), 1 - low}
}

func (s sample[T]) buffer() osc.Buffer { return osc.Typed(s.data, 1, s.Type).From(s.start) }

func (s sample[T]) element(i int) *T { return &s.data[s.start+s.offsets[i]] }
