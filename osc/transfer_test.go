package osc_test

import (
	"slices"
	"testing"

	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/osc"
)

// Copy routes cut a transfer into batches of this many bytes.
const batch = 256 << 10

func putAndGet(j job) {
	lengths := []int{1, 2, 3, 4, 7, 8, 9, 16, 33, 255, 4097, batch + 1}
	if j.flavor == created && !testing.Short() {
		lengths = append(lengths, 5*batch-1)
	}
	const margin = 5
	a := open[byte](j, slices.Max(lengths)+2*margin)
	pattern := tabulate(len(a.local)+j.Size(), func(i int) byte { return byte(i%251 + 1) })
	for _, n := range lengths {
		clear(a.local)
		a.fenced(func() { check(a.put(pattern[j.me:][:n], j.right, margin)) })
		same("the window", a.local[:n+2*margin], slices.Concat(make([]byte, margin), pattern[j.left:][:n], make([]byte, margin)))
		back := make([]byte, n+2)
		a.fenced(func() { check(a.get(back[1:n+1], j.right, margin)) })
		same("what came back", back, slices.Concat([]byte{0}, pattern[j.me:][:n], []byte{0}))
	}
	a.close()
}

func unequalParts(j job) {
	a := open[int64](j, 3*j.me)
	a.fenced(func() {
		check(a.put(ramp(1, 3*j.right), j.right, 0))
		if j.flavor != dynamic { // there, the next address may be another attachment
			refused(a.put([]int64{9}, j.right, 3*j.right), osc.ErrRange)
		}
	})
	same("the window", a.local, ramp(1, 3*j.me))
	a.close()
}

func noOps(j job) {
	a := open[int64](j, 2)
	one, result := []int64{7}, []int64{8}
	a.passively(func() {
		check(a.put(nil, j.right, 0))
		check(a.get(nil, j.right, 2))
		check(a.accumulate(nil, j.right, 0, osc.Sum))
		check(a.getAccumulate(nil, nil, j.right, 0, osc.Sum))
		check(a.Put(osc.Typed(one, 0, datatype.Int64), a.at(j.right, 0, 0, datatype.Int64)))
		check(osc.Put(a.Window, one, osc.ProcNull, 99))
		check(osc.Get(a.Window, result, osc.ProcNull, 99))
		check(osc.Accumulate(a.Window, one, osc.ProcNull, 99, osc.Sum))
		check(osc.GetAccumulate(a.Window, one, result, osc.ProcNull, 99, osc.Sum))
		must(osc.FetchAndOp(a.Window, int64(1), osc.ProcNull, 99, osc.Sum))
		must(osc.CompareAndSwap(a.Window, int64(0), 1, osc.ProcNull, 99))
		check(osc.PutNotify(a.Window, one, osc.ProcNull, 99, 0))
		check(must(a.Rput(osc.Slice(one), osc.At(osc.ProcNull, 99, 1, datatype.Int64))).Wait(background))
		check(a.Flush(osc.ProcNull))
		check(a.FlushLocal(osc.ProcNull))
	})
	check(a.Lock(osc.Exclusive, osc.ProcNull))
	check(a.Unlock(osc.ProcNull))
	same("the window", a.local, []int64{0, 0})
	equal("the result", result[0], 8)
	a.close()
}

func layoutsDiffer(j job) {
	const side = 4
	column := must(datatype.Vector(side, 1, side, datatype.Int64))
	backwards := must(datatype.Vector(side, 1, -1, datatype.Int64))
	corner := must(datatype.Subarray([]int{side, side}, []int{2, 2}, []int{2, 2}, datatype.RowMajor, datatype.Int64))
	a := open[int64](j, side*side)
	a.fenced(func() {
		check(a.Put(osc.Typed(ramp(1, side), 1, backwards).From(side-1), a.at(j.right, 2, 1, column)))
	})
	same("the matrix", a.local, []int64{0, 0, 4, 0, 0, 0, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0})

	result, row := repeat[int64](-1, side*side), make([]int64, side)
	a.fenced(func() {
		check(a.GetAccumulate(osc.Typed(ramp(10, side), 1, backwards).From(side-1), osc.Typed(result, 1, column), a.at(j.right, 0, 1, corner), osc.Sum))
		check(a.Get(osc.Slice(row), a.at(j.right, side-1, 1, backwards)))
		// Operations under way outlive their types.
		check(column.Free())
		check(corner.Free())
	})
	same("the matrix", a.local, []int64{0, 0, 4, 0, 0, 0, 3, 0, 0, 0, 15, 12, 0, 0, 12, 10})
	same("the result", result, []int64{2, -1, -1, -1, 0, -1, -1, -1, 1, -1, -1, -1, 0, -1, -1, -1})
	same("the first row, reversed", row, []int64{0, 4, 0, 0})
	a.close()
}

// More blocks than one system call or frame takes, and more bytes than one batch.
func longLayouts(j job) {
	n := 4500
	if j.flavor == created {
		n = scaled(batch/8+999, n)
	}
	scattered := tabulate(n, func(i int) int { return 3*(n-1-i) + i*i%7%2 })
	irregular := must(datatype.IndexedBlock(1, scattered, datatype.Int64))
	evens := must(datatype.Vector(n, 1, 2, datatype.Int64))
	a := open[int64](j, 3*n)
	source, result, back := ramp(0, 2*n), make([]int64, 2*n), make([]int64, 3*n)
	target := a.at(j.right, 0, 1, irregular)
	a.fenced(func() { check(a.Put(osc.Typed(source, 1, evens), target)) })
	a.fenced(func() { check(a.GetAccumulate(osc.Slice(source[:n]), osc.Typed(result, 1, evens), target, osc.Sum)) })
	a.fenced(func() { check(a.Get(osc.Typed(back, 1, irregular), target)) })
	want := make([]int64, 3*n)
	for i, at := range scattered {
		want[at] = int64(3 * i)
	}
	same("the old values", result, tabulate(2*n, func(i int) int64 { return int64(i * (1 - i%2)) }))
	same("the window", a.local, want)
	same("what came back", back, want)
	a.close()
}

// The owner counts in the gaps meanwhile, so even writing back the same value would show.
func gapsAreNotWritten(j job) {
	const n = 32
	a := open[int64](j, 2*n)
	evens := must(datatype.Vector(n, 1, 2, datatype.Int64))
	done, counted := make(chan struct{}), make(chan int64)
	go func() { counted <- countUntil(done, &a.local[n+1]) }()
	rounds := scaled(20, 2)
	a.passively(func() {
		for range rounds {
			check(a.Put(osc.Slice(ramp(0, n)), a.at(j.right, 0, 1, evens)))
			check(a.Flush(j.right))
			check(a.Accumulate(osc.Slice(ramp(0, n)), a.at(j.right, 0, 1, evens), osc.Sum))
			check(a.Flush(j.right))
		}
	})
	close(done)
	want := tabulate(2*n, func(i int) int64 { return int64(i * (1 - i%2)) })
	want[n+1] = <-counted
	same("the window", a.local, want)
	a.close()
}

// A receiver may have room for more than is sent.
func shortSenders(j job) {
	evens := must(datatype.Vector(4, 1, 2, datatype.Int64))
	a := open[int64](j, 8)
	copy(a.local, ramp(0, 8))
	dense, result, back := a.at(j.right, 0, 4, datatype.Int64), repeat[int64](-1, 5), repeat[int64](-1, 8)
	a.fenced(func() { check(a.Put(osc.Slice([]int64{10, 20}), a.at(j.right, 1, 1, evens))) })
	a.fenced(func() { check(a.Accumulate(osc.Slice([]int64{100}), dense, osc.Sum)) })
	a.fenced(func() { check(a.GetAccumulate(osc.Slice([]int64{1, 2}), osc.Slice(result), dense, osc.Sum)) })
	a.fenced(func() { check(a.Get(osc.Typed(back, 1, evens), a.at(j.right, 1, 3, datatype.Int64))) })
	same("the window", a.local, []int64{101, 12, 2, 20, 4, 5, 6, 7})
	same("the result", result, []int64{100, 10, 2, 20, -1})
	same("what came back", back, []int64{12, -1, 2, -1, 20, -1, -1, -1})

	a.fenced(func() { check(a.GetAccumulate(osc.Slice(result[:1]), osc.Slice(result), dense, osc.Replace)) })
	same("a result that held the operand", result, []int64{101, 12, 2, 20, -1})
	equal("the element replaced", a.local[0], 100)
	a.close()
}
