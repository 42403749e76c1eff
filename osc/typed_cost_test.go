//go:build !race

// The race detector makes sync.Pool drop its items.

package osc_test

import (
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

func TestTypedOperationsDoNotAllocate(t *testing.T) {
	for _, route := range []string{"shm", "cma"} {
		t.Run(route, func(t *testing.T) {
			ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
				j := newJob(world, setup{}, allocated)
				numbers, records := openOf[int32](j, 4), openOf[record](j, 4)
				count := must(osc.FieldOf(records, func(r *record) *int64 { return &r.Count }))
				wide := must(osc.FieldOf(records, func(r *record) *complex128 { return &r.Wide }))
				small, large, whole := make([]int32, 4), make([]int64, 4), make([]record, 2)
				measure := func(name string, operations func()) {
					equal("allocations by "+name, testing.AllocsPerRun(scaled(100, 10), operations), 0)
				}
				locked(j, numbers.Window, func() { measure("numbers", func() { everyTypedAccess(numbers, small, j.right) }) })
				locked(j, records.Window, func() {
					measure("a field", func() { everyTypedAccess(count, large, j.right) })
					measure("a wide field", func() { must(wide.FetchAndOp(1i, j.right, 0, osc.Sum)) })
					measure("structs", func() {
						check(records.PutNotify(whole, j.right, 0, 0))
						check(records.Get(whole, j.right, 0))
					})
				})
				check(numbers.Free())
				check(records.Free())
			}, ranks.Env("SHMRMA_ROUTES="+route))
		})
	}
}

type typedAccess[T any] interface {
	Put(data []T, rank, index int) error
	Get(data []T, rank, index int) error
	Accumulate(data []T, rank, index int, op osc.Op) error
	GetAccumulate(data, result []T, rank, index int, op osc.Op) error
	FetchAndOp(operand T, rank, index int, op osc.Op) (T, error)
	CompareAndSwap(expect, next T, rank, index int) (T, error)
}

func everyTypedAccess[T osc.Integer](w typedAccess[T], space []T, rank int) {
	for n := 1; n <= 2; n++ {
		check(w.Put(space[:n], rank, 1))
		check(w.Get(space[:n], rank, 1))
		check(w.Accumulate(space[:n], rank, 1, osc.Sum))
		check(w.GetAccumulate(space[:n], space[2:][:n], rank, 1, osc.Sum))
	}
	must(w.FetchAndOp(1, rank, 1, osc.Sum))
	must(w.CompareAndSwap(0, 1, rank, 1))
}

// BenchmarkTyped sets each method beside the function that does the same.
func BenchmarkTyped(b *testing.B) {
	self := must(comm.Init())
	w, narrow, records := must(osc.AllocateOf[int64](self, 8)), must(osc.AllocateOf[int32](self, 8)), must(osc.AllocateOf[record](self, 8))
	count, one := must(osc.FieldOf(records, func(r *record) *int64 { return &r.Count })), []int64{1}
	for _, w := range []*osc.Window{w.Window, narrow.Window, records.Window} {
		check(w.LockAll())
		defer func() { check(w.Free()) }()
	}
	plain, plainNarrow := w.Window, narrow.Window
	b.Run("Put/function", func(b *testing.B) {
		for range b.N {
			check(osc.Put(plain, one, 0, 1))
		}
	})
	b.Run("Put/method", func(b *testing.B) {
		for range b.N {
			check(w.Put(one, 0, 1))
		}
	})
	b.Run("Put/field", func(b *testing.B) {
		for range b.N {
			check(count.Put(one, 0, 1))
		}
	})
	b.Run("Accumulate/function", func(b *testing.B) {
		for range b.N {
			check(osc.Accumulate(plain, one, 0, 1, osc.Sum))
		}
	})
	b.Run("Accumulate/method", func(b *testing.B) {
		for range b.N {
			check(w.Accumulate(one, 0, 1, osc.Sum))
		}
	})
	b.Run("FetchAndOp/function", func(b *testing.B) {
		for range b.N {
			must(osc.FetchAndOp(plain, int64(1), 0, 1, osc.Sum))
		}
	})
	b.Run("FetchAndOp/method", func(b *testing.B) {
		for range b.N {
			must(w.FetchAndOp(1, 0, 1, osc.Sum))
		}
	})
	b.Run("FetchAndOp/field", func(b *testing.B) {
		for range b.N {
			must(count.FetchAndOp(1, 0, 1, osc.Sum))
		}
	})
	b.Run("FetchAndOp32/function", func(b *testing.B) {
		for range b.N {
			must(osc.FetchAndOp(plainNarrow, int32(1), 0, 1, osc.Sum))
		}
	})
	b.Run("FetchAndOp32/method", func(b *testing.B) {
		for range b.N {
			must(narrow.FetchAndOp(1, 0, 1, osc.Sum))
		}
	})
	b.Run("CompareAndSwap/function", func(b *testing.B) {
		for range b.N {
			must(osc.CompareAndSwap(plain, int64(0), 0, 0, 2))
		}
	})
	b.Run("CompareAndSwap/method", func(b *testing.B) {
		for range b.N {
			must(w.CompareAndSwap(0, 0, 0, 2))
		}
	})
}
