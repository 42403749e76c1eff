package osc_test

import (
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// A record has padding within it and at its end, and a field of eight bytes that is aligned to four.
type record struct {
	Flag  bool
	Small int16
	Count int64
	Tag   [3]byte
	Wave  complex64
	Inner struct {
		Weights [3]float64
		Best    datatype.Pair[float64]
	}
	Wide complex128
	Last int8
}

// openOf makes a zeroed typed window. It is collective.
func openOf[T any](j job, count int) *osc.WindowOf[T] {
	switch j.flavor {
	case allocated:
		return must(osc.AllocateOf[T](j, count))
	case contiguous:
		return must(osc.AllocateSharedOf[T](j, count))
	case noncontiguous:
		return must(osc.AllocateSharedOf[T](j, count, osc.Noncontiguous()))
	}
	return must(osc.CreateOf(j, make([]T, count)))
}

func locked(j job, w *osc.Window, body func()) {
	check(j.Barrier())
	check(w.LockAll())
	body()
	check(w.UnlockAll())
	check(j.Barrier())
}

func TestTypedWindows(t *testing.T) {
	onEveryRoute(t, 2, func(_ *testing.T, world *comm.Comm, s setup) {
		for _, f := range s.flavors() {
			if f == dynamic || f == onAllocMem {
				continue
			}
			j := newJob(world, s, f)
			typedStructs(j)
			typedFields(j)
			contendedFields(j)
			typedNumbers[int32](j)
			typedNumbers[float64](j)
			if f == allocated {
				typedNumbers[uint8](j)
				typedNumbers[time.Duration](j)
				typedNumbers[float32](j)
				typedPairs(j)
				badTypedOperations(j)
			}
		}
	})
}

func sampleRecord(rank, i int) (r record) {
	r.Flag, r.Count, r.Tag, r.Inner.Weights[2], r.Last = true, int64(100*rank+i), [3]byte{1, 2, 3}, 0.5, -1
	return r
}

func typedStructs(j job) {
	w := openOf[record](j, 4)
	sent, got := []record{sampleRecord(j.me, 1), sampleRecord(j.me, 2)}, make([]record, 3)
	locked(j, w.Window, func() {
		check(w.PutNotify(sent, j.right, 1, 0))
		check(w.WaitNotify(background, 0, 1))
		same("what arrived", w.Local(), []record{{}, sampleRecord(j.left, 1), sampleRecord(j.left, 2), {}})
		check(w.Flush(j.right))
		check(w.Get(got, j.right, 1))
	})
	same("what was read back", got, append(sent, record{}))
	if theirs, err := w.SharedQuery(j.right); err == nil {
		same("a node-mate's slice", theirs[1:], got)
	} else {
		expect(!j.flavor.shared() && (j.setup.mapped == "" || j.setup.hosts != nil), "no pointer: %v", err)
		refused(err, osc.ErrNotShared)
	}
	check(w.Free())
	expect(w.Local() == nil, "a freed window still hands out its memory")
	refused(w.Put(sent, j.right, 0), osc.ErrFreed)
}

// typedNumbers passes untyped constants only.
func typedNumbers[T ~int32 | ~int64 | ~uint8 | ~float32 | ~float64](j job) {
	w := openOf[T](j, 5)
	old := make([]T, 3)
	locked(j, w.Window, func() {
		equal("the first value", must(w.FetchAndOp(3, j.right, 1, osc.Sum)), 0)
		equal("the second", must(w.FetchAndOp(2, j.right, 1, osc.Product)), 3)
		check(w.Accumulate([]T{1}, j.right, 1, osc.Sum))
		check(w.Accumulate([]T{4}, j.right, 2, osc.Max))
		check(w.AccumulateNotify([]T{1, 2}, j.right, 2, osc.Sum, 0))
		check(w.GetAccumulate([]T{10, 10, 10}, old, j.right, 1, osc.Sum))
		if was, err := w.CompareAndSwap(17, 9, j.right, 1); T(1)/2 == 0 {
			equal("the swapped value", must(was, err), 17)
		} else {
			refused(err, osc.ErrOp, "compare and swap", "float")
			must(w.FetchAndOp(9, j.right, 1, osc.Replace))
		}
		check(w.WaitNotify(background, 0, 1))
	})
	same("the old values", old, []T{7, 5, 2})
	same("the window", w.Local(), []T{0, 9, 15, 12, 0})
	check(w.Free())
}

func typedPairs(j job) {
	type pair = datatype.Pair[int16] // with padding between its parts
	w := openOf[pair](j, 3)
	locked(j, w.Window, func() {
		check(w.Accumulate([]pair{{Value: 5, Index: 1 << 20}, {Value: 6, Index: 2}}, j.right, 1, osc.MaxLoc))
		equal("the old pair", must(w.FetchAndOp(pair{Value: 7, Index: 1 << 21}, j.right, 2, osc.MaxLoc)), pair{Value: 6, Index: 2})
	})
	same("the pairs", w.Local(), []pair{{}, {Value: 5, Index: 1 << 20}, {Value: 7, Index: 1 << 21}})
	check(w.Free())
}

// exercise runs each operation on a field, and does the same to a model. op must take first and second to both.
func exercise[F comparable](j job, w *osc.WindowOf[record], model []record, selector func(*record) *F, op osc.Op, first, second, both F) {
	f, old := must(osc.FieldOf(w, selector)), make([]F, 4)
	locked(j, w.Window, func() {
		check(f.Put([]F{first}, j.right, 1))
		check(f.Put([]F{first, first, first}, j.right, 2))
		check(w.Flush(j.right))
		equal("the fetched field", must(f.FetchAndOp(second, j.right, 1, op)), first)
		check(f.Accumulate([]F{second}, j.right, 2, op))
		check(f.Accumulate([]F{second, second}, j.right, 3, op))
		check(f.GetAccumulate([]F{first, second}, old[:2], j.right, 3, osc.Replace))
		check(w.Flush(j.right))
		same("the replaced fields", old[:2], []F{both, both})
		check(f.Get(old[:1], j.right, 4))
		check(f.Get(old[1:], j.right, 1))
	})
	same("the fields", old, []F{second, both, both, first})
	for i, value := range []F{both, both, first, second} {
		*selector(&model[1+i]) = value
	}
	same("the records", w.Local(), model)
}

func typedFields(j job) {
	type best = datatype.Pair[float64]
	w, model := openOf[record](j, 5), make([]record, 5)
	exercise(j, w, model, func(r *record) *bool { return &r.Flag }, osc.LogicalXor, true, true, false)
	exercise(j, w, model, func(r *record) *int64 { return &r.Count }, osc.Sum, 1<<40, -1, 1<<40-1)
	exercise(j, w, model, func(r *record) *int16 { return &r.Small }, osc.Sum, -1, 2, 1)
	exercise(j, w, model, func(r *record) *byte { return &r.Tag[1] }, osc.Sum, 255, 3, 2)
	exercise(j, w, model, func(r *record) *complex64 { return &r.Wave }, osc.Product, 2i, 3i, -6)
	exercise(j, w, model, func(r *record) *float64 { return &r.Inner.Weights[1] }, osc.Sum, 1, 0.5, 1.5)
	exercise(j, w, model, func(r *record) *best { return &r.Inner.Best }, osc.MinLoc, best{Value: 2, Index: 7}, best{Value: 1, Index: 9}, best{Value: 1, Index: 9})
	exercise(j, w, model, func(r *record) *complex128 { return &r.Wide }, osc.Sum, 1, 1i, 1+1i)
	exercise(j, w, model, func(r *record) *int8 { return &r.Last }, osc.Min, 4, -4, -4)

	tag, flag := must(osc.FieldOf(w, func(r *record) *[3]byte { return &r.Tag })), must(osc.FieldOf(w, func(r *record) *bool { return &r.Flag }))
	locked(j, w.Window, func() {
		check(tag.Put([][3]byte{{1, 2, 3}, {4, 5, 6}}, j.right, 0))
		equal("the flag", must(flag.CompareAndSwap(false, true, j.right, 0)), false)
	})
	model[0].Tag, model[1].Tag, model[0].Flag = [3]byte{1, 2, 3}, [3]byte{4, 5, 6}, true
	same("the records", w.Local(), model)
	check(w.Free())
}

// contendedFields mixes hardware atomics with accumulates that lock, on neighbouring fields.
func contendedFields(j job) {
	type counters struct {
		Narrow, Swapped uint16
		Wave            complex64
		Count           int64
	}
	w, rounds := openOf[counters](j, 2), scaled(50, 5)
	narrow := must(osc.FieldOf(w, func(c *counters) *uint16 { return &c.Narrow }))
	swapped := must(osc.FieldOf(w, func(c *counters) *uint16 { return &c.Swapped }))
	wave := must(osc.FieldOf(w, func(c *counters) *complex64 { return &c.Wave }))
	count := must(osc.FieldOf(w, func(c *counters) *int64 { return &c.Count }))
	locked(j, w.Window, func() {
		for range rounds {
			must(narrow.FetchAndOp(1, 0, 1, osc.Sum))
			must(wave.FetchAndOp(1i, 0, 1, osc.Sum))
			must(count.FetchAndOp(1, 0, 1, osc.Sum))
			check(count.Accumulate([]int64{1, 1}, 0, 0, osc.Sum))
			for guess, seen := uint16(1), uint16(0); seen != guess; {
				guess = seen
				seen = must(swapped.CompareAndSwap(guess, guess+1, 0, 1))
			}
		}
	})
	if n := rounds * j.Size(); j.me == 0 {
		same("the counters", w.Local(), []counters{{Count: int64(n)}, {uint16(n), uint16(n), complex(0, float32(n)), int64(2 * n)}})
	}
	check(w.Free())
}

func badTypedOperations(j job) {
	w := openOf[record](j, 2)
	count, one := must(osc.FieldOf(w, func(r *record) *int64 { return &r.Count })), []record{sampleRecord(1, 1)}
	refused(count.Put([]int64{1}, j.right, 0), osc.ErrEpoch)
	locked(j, w.Window, func() {
		refused(w.Accumulate(one, j.right, 0, osc.Sum), osc.ErrOp, "sum", "record", "FieldOf")
		refused(w.GetAccumulate(nil, one, j.right, 0, osc.NoOp), osc.ErrOp, "record")
		refused(errorOf(w.FetchAndOp(one[0], j.right, 0, osc.Replace)), osc.ErrOp, "record")
		refused(errorOf(w.CompareAndSwap(record{}, one[0], j.right, 0)), osc.ErrOp, "record")
		refused(errorOf(count.FetchAndOp(1, j.right, 0, osc.MaxLoc)), osc.ErrOp, "int64")
		refused(w.PutNotify(one, j.right, 0, -1), osc.ErrArgument)
		refused(count.Put([]int64{1}, j.Size(), 0), osc.ErrRank)
		refused(count.Accumulate([]int64{1, 1}, j.right, 1, osc.Sum), osc.ErrRange)
		// The last two overflow in bytes, one of them to exactly 0.
		for _, index := range []int{-1, 2, 1 << 61, 1<<63 - 1} {
			refused(w.Put(one, j.right, index), osc.ErrRange)
			refused(count.Put([]int64{1}, j.right, index), osc.ErrRange)
			refused(errorOf(count.FetchAndOp(1, j.right, index, osc.Sum)), osc.ErrRange)
			refused(errorOf(count.FetchAndOp(1, j.right, index, osc.Max)), osc.ErrRange)
		}
		equal("a fetch from no rank", must(count.FetchAndOp(1, osc.ProcNull, 9, osc.Sum)), 0)
		check(count.Put(nil, j.right, 0))
	})
	same("the records", w.Local(), make([]record, 2))
	check(w.Free())
}

func refuseType[T any](world *comm.Comm, mentions ...any) {
	refused(errorOf(osc.AllocateOf[T](world, 1)), osc.ErrType, mentions...)
	refused(errorOf(osc.AllocateSharedOf[T](world, 0)), osc.ErrType, mentions...)
	refused(errorOf(osc.CreateOf(world, make([]T, 1))), osc.ErrType, mentions...)
}

// allocateTwo makes a window of A on rank 0, and of B on the others.
func allocateTwo[A, B any](world *comm.Comm) error {
	if world.Rank() == 0 {
		return allocateAndFree[A](world)
	}
	return allocateAndFree[B](world)
}

func allocateAndFree[T any](world *comm.Comm) error {
	w, err := osc.AllocateOf[T](world, world.Rank())
	if err != nil {
		return err
	}
	return w.Free()
}

func TestElementTypesAreChecked(t *testing.T) {
	type person struct {
		Age     int
		Address struct{ Lines [2]string }
	}
	type point struct{ X, Y int32 }
	ranks.Run(t, 3, func(_ *testing.T, world *comm.Comm) {
		refuseType[person](world, "person", ".Address.Lines[0]", "string")
		refuseType[*int](world, "*int")
		refuseType[struct{ list []byte }](world, ".list", "[]uint8")
		refuseType[[2]map[int]int](world, "map[int]int")
		refuseType[struct{ Err error }](world, ".Err")
		refuseType[any](world, "interface")
		refuseType[chan int](world, "chan int")
		refuseType[func()](world, "func()")
		refuseType[unsafe.Pointer](world, "unsafe.Pointer")
		refuseType[time.Time](world, "time.Time", ".loc")
		refuseType[struct{}](world, "no size")
		refuseType[[0]int](world, "no size")
		check(allocateAndFree[struct {
			_ [0]func()
			N atomic.Int64
			_ struct{}
		}](world))

		refused(allocateTwo[person, point](world), osc.ErrType, "person", "Lines")
		refused(allocateTwo[int64, float64](world), osc.ErrType, "disagree", "64")
		refused(allocateTwo[point, struct{ Y, X int32 }](world), osc.ErrType, "disagree")
		refused(allocateTwo[[2]point, [2][2]int32](world), osc.ErrType, "disagree")
		check(allocateTwo[point, struct{ X, Y int32 }](world))
		if world.Rank() == 0 {
			refused(errorOf(osc.Create(world, []int64{0})), osc.ErrType, "untyped")
		} else {
			refused(errorOf(osc.CreateOf(world, []int64{0})), osc.ErrType, "int64")
		}
		refused(errorOf(osc.AllocateOf[point](world, 1, osc.WithUnit(8-world.Rank()))), osc.ErrArgument, "point")
		refused(errorOf(osc.AllocateOf[point](world, world.Rank()-1)), osc.ErrArgument, -1)
	})
}

func TestSelectorsAreChecked(t *testing.T) {
	ranks.Run(t, 1, func(_ *testing.T, world *comm.Comm) {
		type element struct {
			A, B int32
			None struct{}
		}
		w := must(osc.AllocateOf[element](world, 1))
		for _, selector := range []func(*element) *int32{
			nil,
			func(*element) *int32 { return nil },
			func(*element) *int32 { return new(int32) },
			func(*element) *int32 { return &w.Local()[0].B },
			func(e *element) *int32 { clone := *e; return &clone.B },
		} {
			refused(errorOf(osc.FieldOf(w, selector)), osc.ErrArgument, "selector")
		}
		refused(errorOf(osc.FieldOf(w, func(e *element) *struct{} { return &e.None })), osc.ErrType, "no size")
		check(w.Free())
	})
}

// A slice that was cast from bytes may be misaligned, which hardware atomics cannot serve.
func TestMisalignedTypedWindow(t *testing.T) {
	type cell struct{ Before, Count int64 }
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		j, memory := newJob(world, setup{}, created), must(osc.AllocMem[byte](128))
		w := must(osc.CreateOf(world, unsafe.Slice((*cell)(pointerTo(memory[44:])), 2)))
		count := must(osc.FieldOf(w, func(c *cell) *int64 { return &c.Count }))
		locked(j, w.Window, func() {
			for range 100 {
				must(count.FetchAndOp(1<<32+1, 0, 0, osc.Sum))
			}
		})
		locked(j, w.Window, func() { equal("the sum", must(count.CompareAndSwap(0, 0, 0, 0)), 200<<32+200) })
		refused(errorOf(w.SharedQuery(0)), osc.ErrType, "aligned")
		check(w.Free())
	})
}

func TestUntypedConstantsCannotCorrupt(t *testing.T) {
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		j := newJob(world, setup{}, allocated)
		asInt := func(w *osc.Window) error { return errorOf(osc.FetchAndOp(w, -1, j.right, 0, osc.Sum)) }
		asFloat := func(w *osc.Window) error { return errorOf(osc.FetchAndOp(w, 1e6, j.right, 0, osc.Sum)) }
		swap := func(w *osc.Window) error { return errorOf(osc.CompareAndSwap(w, 0, -1, j.right, 0)) }
		explicit := func(w *osc.Window) error { return errorOf(osc.FetchAndOp(w, int64(1), j.right, 0, osc.Sum)) }
		for _, j.flavor = range []flavor{allocated, created, contiguous} {
			refuseOperands[int32](j, asInt, asFloat, swap)
			refuseOperands[float64](j, asInt, swap)
			refuseOperands[float32](j, asInt, asFloat, swap)
			refuseOperands[int64](j, asFloat)
			refuseOperands[complex128](j, asInt)
			refuseOperands[bool](j, asInt)
		}
		acceptOperands(open[uint64](j, 8), asInt, swap)
		acceptOperands(open[float64](j, 8), asFloat, explicit)
		acceptOperands(open[byte](j, 8), asInt, asFloat, swap)
		acceptOperands(open[datatype.Pair[int]](j, 8), asInt)
		acceptOperands(open[int32](j, 8, osc.WithUnit(4)), asInt, asFloat, swap)

		// It is the target's type that counts.
		var w *osc.Window
		if j.me == 0 {
			w = must(osc.Create(world, make([]int32, 2)))
		} else {
			w = must(osc.Create(world, make([]int, 1)))
		}
		locked(j, w, func() { equal("success", asInt(w) == nil, j.me == 0) })
		check(w.Free())
	})
}

func refuseOperands[T datatype.Element](j job, calls ...func(*osc.Window) error) {
	a := open[T](j, 8)
	a.passively(func() {
		for _, call := range calls {
			refused(call(a.Window), osc.ErrType, "untyped constant")
		}
	})
	same("the window", a.local, make([]T, 8))
	a.close()
}

func acceptOperands[T datatype.Element](a *array[T], calls ...func(*osc.Window) error) {
	a.passively(func() {
		for _, call := range calls {
			check(call(a.Window))
		}
	})
	expect(a.local[0] != *new(T) || a.local[7] != *new(T), "nothing has changed")
	a.close()
}
