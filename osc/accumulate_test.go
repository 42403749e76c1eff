package osc_test

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | int
}

type reference[T any] struct {
	op      osc.Op
	combine func(old, operand T) T
}

func anyOps[T any]() []reference[T] {
	return []reference[T]{
		{osc.Replace, func(_, b T) T { return b }},
		{osc.NoOp, func(a, _ T) T { return a }},
	}
}

func numberOps[T integer | float32 | float64 | complex64 | complex128]() []reference[T] {
	return append(anyOps[T](), []reference[T]{
		{osc.Sum, func(a, b T) T { return a + b }},
		{osc.Product, func(a, b T) T { return a * b }},
	}...)
}

func realOps[T integer | float32 | float64]() []reference[T] {
	return append(numberOps[T](), []reference[T]{
		{osc.Min, func(a, b T) T { return min(a, b) }},
		{osc.Max, func(a, b T) T { return max(a, b) }},
	}...)
}

func integerOps[T integer]() []reference[T] {
	truth := func(b bool) T {
		if b {
			return 1
		}
		return 0
	}
	return append(realOps[T](), []reference[T]{
		{osc.LogicalAnd, func(a, b T) T { return truth(a != 0 && b != 0) }},
		{osc.LogicalOr, func(a, b T) T { return truth(a != 0 || b != 0) }},
		{osc.LogicalXor, func(a, b T) T { return truth((a != 0) != (b != 0)) }},
		{osc.BitAnd, func(a, b T) T { return a & b }},
		{osc.BitOr, func(a, b T) T { return a | b }},
		{osc.BitXor, func(a, b T) T { return a ^ b }},
	}...)
}

func integers[T integer](j job, by accumulators[T]) {
	applyAll(j, by, integerOps[T](), func(i int) T { return T((i%7 - 3) * 0x0102030405060711) })
}

func floats[T float32 | float64](j job, by accumulators[T]) {
	applyAll(j, by, realOps[T](), func(i int) T { return T(i%7) - 2.5 })
}

func everyOperation(j job) {
	integers(j, byNumber[int8]())
	integers(j, byNumber[uint16]())
	integers(j, byNumber[int32]())
	integers(j, byNumber[uint64]())
	floats(j, byNumber[float32]())
	applyAll(j, byNumber[complex128](), numberOps[complex128](), func(i int) complex128 { return complex(float64(i%5), float64(1-i%3)) })
	applyAll(j, byLayout[bool](), append(anyOps[bool](), []reference[bool]{
		{osc.LogicalAnd, func(a, b bool) bool { return a && b }},
		{osc.LogicalOr, func(a, b bool) bool { return a || b }},
		{osc.LogicalXor, func(a, b bool) bool { return a != b }},
	}...), func(i int) bool { return i%3 == 0 })
	if j.flavor != created { // the flavor makes no difference to a type
		return
	}
	integers(j, byNumber[uint8]())
	integers(j, byNumber[int16]())
	integers(j, byNumber[uint32]())
	integers(j, byNumber[int]())
	floats(j, byNumber[float64]())
	applyAll(j, byNumber[complex64](), numberOps[complex64](), func(i int) complex64 { return complex(float32(i%5), float32(1-i%3)) })
}

func pairs(j job) {
	pairsOf(j, pair[float64]) // padded at its end
	pairsOf(j, pair[int16])   // padded in the middle
	pairsOf(j, pair[int32])
}

func pair[V int16 | int32 | float64](value, index int) datatype.Pair[V] {
	return datatype.Pair[V]{Value: V(value), Index: int32(index)}
}

func pairsOf[P datatype.Element](j job, pair func(value, index int) P) {
	values, indices := map[P]int{}, map[P]int{}
	pick := func(sign int) func(a, b P) P {
		return func(a, b P) P {
			if cmp.Or(sign*(values[b]-values[a]), indices[b]-indices[a]) < 0 {
				return b
			}
			return a
		}
	}
	applyAll(j, byLayout[P](), append(anyOps[P](), reference[P]{osc.MinLoc, pick(1)}, reference[P]{osc.MaxLoc, pick(-1)}), func(i int) P {
		p := pair(i*i%5, i%7)
		values[p], indices[p] = i*i%5, i%7
		return p
	})
}

// accumulators are the calls that apply an operation, with or without a result.
type accumulators[T datatype.Element] struct {
	accumulate func(a *array[T], data []T, index int, op osc.Op) error
	fetch      func(a *array[T], data, result []T, index int, op osc.Op) error
}

func byLayout[T datatype.Element]() accumulators[T] {
	return accumulators[T]{
		func(a *array[T], data []T, index int, op osc.Op) error {
			return a.Accumulate(osc.Slice(data), a.at(a.job.right, index, len(data), datatype.Of[T]()), op)
		},
		func(a *array[T], data, result []T, index int, op osc.Op) error {
			return a.GetAccumulate(osc.Slice(data), osc.Slice(result), a.at(a.job.right, index, len(data), datatype.Of[T]()), op)
		},
	}
}

func byNumber[T osc.Number]() accumulators[T] {
	return accumulators[T]{
		func(a *array[T], data []T, index int, op osc.Op) error {
			return osc.Accumulate(a.Window, data, a.job.right, a.disp(a.job.right, index), op)
		},
		func(a *array[T], data, result []T, index int, op osc.Op) (err error) {
			rank, disp := a.job.right, a.disp(a.job.right, index)
			if len(data) > 1 {
				return osc.GetAccumulate(a.Window, data, result, rank, disp, op)
			}
			result[0], err = osc.FetchAndOp(a.Window, data[0], rank, disp, op)
			return err
		},
	}
}

// oneByOne precedes each call by a run of atomic reads, after which single elements take no lock.
func oneByOne[T osc.Number]() accumulators[T] {
	plain := byNumber[T]()
	each := func(a *array[T], n, index int, call func(i int) error) (err error) {
		for i := range n {
			for range scaled(300, 30) {
				must(osc.FetchAndOp(a.Window, *new(T), a.job.right, a.disp(a.job.right, index+i), osc.NoOp))
			}
			err = cmp.Or(err, call(i))
		}
		return err
	}
	return accumulators[T]{
		func(a *array[T], data []T, index int, op osc.Op) error {
			return each(a, len(data), index, func(i int) error { return plain.accumulate(a, data[i:i+1], index+i, op) })
		},
		func(a *array[T], data, result []T, index int, op osc.Op) error {
			return each(a, len(data), index, func(i int) error { return plain.fetch(a, data[i:i+1], result[i:i+1], index+i, op) })
		},
	}
}

// This needs processes of its own, since every vector makes that run longer.
func TestEveryOperationWithoutLocks(t *testing.T) {
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		for _, f := range []flavor{allocated, dynamic} {
			j := newJob(world, setup{}, f)
			integers(j, oneByOne[uint8]())
			integers(j, oneByOne[int16]())
			integers(j, oneByOne[int32]())
			integers(j, oneByOne[int64]())
			integers(j, oneByOne[uint64]())
			floats(j, oneByOne[float32]())
			floats(j, oneByOne[float64]())
		}
	}, adoptable, ranks.Env("SHMRMA_ADOPT=always"))
}

// applyAll gives each operation a row of the neighbour's window. It accumulates into
// the first half and fetches from the second, by single elements and then as a vector.
func applyAll[T datatype.Element](j job, by accumulators[T], ops []reference[T], value func(i int) T) {
	const singles, half, row = 5, 16, 32
	n := row * len(ops)
	before, operands := tabulate(n, value), tabulate(n, func(i int) T { return value(i/2 + 1) })
	want := tabulate(n, func(i int) T { return ops[i/row].combine(before[i], operands[i]) })
	fetched := slices.Clone(before)
	a := open[T](j, n)
	copy(a.local, before)
	a.fenced(func() {
		for k, r := range ops {
			clear(fetched[k*row+half:][:half])
			for i := range singles + 1 {
				at, length := k*row+i, 1
				if i == singles {
					length = half - singles
				}
				check(by.accumulate(a, operands[at:][:length], at, r.op))
				at += half
				check(by.fetch(a, operands[at:][:length], fetched[at:][:length], at, r.op))
			}
		}
	})
	same("the old values", fetched, before)
	same("the new values", a.local, want)
	a.close()
}

// The elements lie across a boundary between stripes, which is a page's and a cache line's too.
func misalignedAtomics(j job) {
	const stripe = 64 << 10
	a := open[byte](j, 2*stripe)
	rounds := scaled(40, 4)
	offset := stripe - (gather(j.Comm, addressOf(a.local))[0]+3)%stripe
	a.passively(func() {
		for range rounds {
			must(osc.FetchAndOp(a.Window, int64(1<<32+1), 0, a.disp(0, offset), osc.Sum))
			check(osc.Accumulate(a.Window, []int64{1<<32 + 1, 1}, 0, a.disp(0, offset), osc.Sum))
			increment(a.Window, 0, a.disp(0, offset+8))
		}
	})
	if n := uint64(2 * rounds * j.Size()); j.me == 0 {
		equal("the first element", binary.NativeEndian.Uint64(a.local[offset:]), n<<32+n)
		equal("the second", binary.NativeEndian.Uint64(a.local[offset+8:]), n)
	}
	a.close()
}

// increment adds one to an int64 by compare and swap.
func increment(w *osc.Window, rank, disp int) {
	for guess := int64(0); ; {
		old := must(osc.CompareAndSwap(w, guess, guess+1, rank, disp))
		if old == guess {
			return
		}
		guess = old
	}
}

func compareAndSwap(j job) {
	compareAndSwapOf[int8](j, -1, math.MinInt8)
	compareAndSwapOf[uint16](j, math.MaxUint16, 0xff)
	compareAndSwapOf[int32](j, -2, math.MaxInt32-1)
	compareAndSwapOf[int64](j, 1<<40+1, 1)
}

func compareAndSwapOf[T integer](j job, value, nearMiss T) {
	a := open[T](j, 3)
	copy(a.local, []T{value, value, value})
	a.fenced(func() {
		disp := a.disp(j.right, 1)
		equal("a miss", must(osc.CompareAndSwap(a.Window, nearMiss, 5, j.right, disp)), value)
		equal("a hit", must(osc.CompareAndSwap(a.Window, value, 6, j.right, disp)), value)
		equal("a second try", must(osc.CompareAndSwap(a.Window, value, 7, j.right, disp)), 6)
	})
	same("the window", a.local, []T{value, 6, value})
	a.close()
}

// MPI forbids these overlaps, but a Go programmer expects them to work as they do for copy.
func operandAsResult(j job) {
	long := batch/8 + 100
	a := open[int64](j, long)
	for _, n := range []int{1, 5, long} {
		for _, shift := range []int{0, 1} {
			copy(a.local, ramp(0, n))
			buffer := ramp(1000, n+1)
			a.fenced(func() { check(a.getAccumulate(buffer[:n], buffer[shift:][:n], j.right, 0, osc.Replace)) })
			same("the old values", buffer[shift:][:n], ramp(0, n))
			same("the new values", a.local[:n], ramp(1000, n))
		}
	}
	a.close()
}

func originInsideWindow(j job) {
	const n = 600
	a := open[int64](j, 4*n)
	copy(a.local, ramp(j.me*n, n))
	a.fenced(func() {
		check(a.put(a.local[:n], j.right, n))
		check(a.get(a.local[2*n:3*n], j.right, 0))
		check(a.accumulate(a.local[:n], j.me, 3*n, osc.Sum))
	})
	same("the window", a.local, slices.Concat(ramp(j.me*n, n), ramp(j.left*n, n), ramp(j.right*n, n), ramp(j.me*n, n)))
	a.close()
}

// With no flush between them, and while the route changes.
func accumulatesKeepOrder(j job) {
	rounds := scaled(400, 30)
	a := open[int64](j, 2)
	seen := make([]int64, 2*rounds)
	a.passively(func() {
		for i := range rounds {
			check(a.accumulate([]int64{int64(i), 0}, j.right, 0, osc.Replace))
			check(a.accumulate([]int64{3}, j.right, 0, osc.Product))
			check(a.getAccumulate(nil, seen[i:i+1], j.right, 0, osc.NoOp))
			if i == rounds/2 {
				_, _ = a.query(j.right) // has the region adopted, if it can be
			}
			check(a.accumulate([]int64{1}, j.right, 0, osc.Sum))
			if i%16 == 0 {
				equal("a fetched value", must(a.fetchAndOp(0, j.right, 0, osc.NoOp)), int64(3*i+1))
			}
		}
	})
	same("the values read", seen[:rounds], tabulate(rounds, func(i int) int64 { return int64(3 * i) }))
	equal("the last value", a.local[0], int64(3*rounds-2))
	a.close()
}

// Every kind of accumulate meets every other on rank 0's elements, as does rank 0 itself.
func noUpdateIsLost(j job) {
	const n = 64
	rounds := scaled(60, 5)
	a := open[int64](j, n)
	ones, evens := repeat[int64](1, n), must(datatype.Vector(n/2, 1, 2, datatype.Int64))
	a.passively(func() {
		together(2, func(int) {
			for range rounds {
				check(a.accumulate(ones, 0, 0, osc.Sum))
				must(a.fetchAndOp(1, 0, 0, osc.Sum))
				check(a.Accumulate(osc.Slice(ones[:n/2]), a.at(0, 0, 1, evens), osc.Sum))
				check(a.accumulate(ones[:1], 0, 0, osc.Sum))
				increment(a.Window, 0, a.disp(0, 1))
			}
		})
	})
	if each := int64(2 * rounds * j.Size()); j.me == 0 {
		want := tabulate(n, func(i int) int64 { return each * int64(2-i%2) })
		want[0], want[1] = 4*each, 2*each
		same("the sums", a.local, want)
	}
	a.close()
}
