//go:build cgo

package main

// #include "engine.h"
import "C"

import (
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

//export shmrma_define
func shmrma_define(r *C.struct_shmrma_recipe, into *C.struct_shmrma_type) C.struct_shmrma_outcome {
	t, err := construct(r)
	if err == nil {
		// MPIs pad extents in their own ways, and the program has laid out its data by the host's.
		t, err = layout.Resized(int(r.lower_bound), int(r.extent), t)
	}
	if err == nil && t.Size() != int(r.size) {
		err = rmaerr.New(rmaerr.ErrType, "the MPI library gives a datatype %d bytes of data, and its contents add up to %d", r.size, t.Size())
	}
	if err != nil {
		return outcome(err)
	}
	describe(t, into)
	into.comparable = r.combiner == C.SHMRMA_ELEMENT && r.kind != C.uint8_t(element.Mixed) && into.dense_size != 0
	return outcome(nil)
}

//export shmrma_forget
func shmrma_forget(t unsafe.Pointer) { unpinForC(t) }

func ints[T C.int | C.int64_t](first *T, count C.int64_t) []int {
	values := make([]int, count)
	for i, value := range unsafe.Slice(first, count) {
		values[i] = int(value)
	}
	return values
}

// arguments are those of a constructor that are still to be read.
type arguments []int

func (a *arguments) next() int { return a.take(1)[0] }

func (a *arguments) take(n int) (values []int) {
	values, *a = (*a)[:n], (*a)[n:]
	return values
}

// construct follows the tables of MPI 4.1, section 5.1.13. A large-count constructor
// has its counts and addresses in one list of their own.
func construct(r *C.struct_shmrma_recipe) (*layout.Type, error) {
	if r.combiner == C.SHMRMA_ELEMENT {
		if t := layout.Of(element.Kind(r.kind)); t != nil {
			return t, nil
		}
		return layout.Contiguous(int(r.size), layout.Of(element.Uint8))
	}
	integers := new(arguments(ints(r.integers, r.integer_count)))
	counts, addresses := integers, new(arguments(ints(r.addresses, r.address_count)))
	if r.large_count > 0 {
		counts = new(arguments(ints(r.large_counts, r.large_count)))
		addresses = counts
	}
	parts := unsafe.Slice((**layout.Type)(unsafe.Pointer(r.parts)), r.part_count)
	switch old := parts[0]; r.combiner {
	case C.SHMRMA_CONTIGUOUS:
		return layout.Contiguous(counts.next(), old)
	case C.SHMRMA_VECTOR:
		return layout.Vector(counts.next(), counts.next(), counts.next(), old)
	case C.SHMRMA_HVECTOR:
		return layout.HVector(counts.next(), counts.next(), addresses.next(), old)
	case C.SHMRMA_INDEXED:
		n := counts.next()
		return layout.Indexed(counts.take(n), counts.take(n), old)
	case C.SHMRMA_HINDEXED:
		n := counts.next()
		return layout.HIndexed(counts.take(n), addresses.take(n), old)
	case C.SHMRMA_INDEXED_BLOCK:
		n := counts.next()
		return layout.IndexedBlock(counts.next(), counts.take(n), old)
	case C.SHMRMA_HINDEXED_BLOCK:
		n := counts.next()
		return layout.HIndexedBlock(counts.next(), addresses.take(n), old)
	case C.SHMRMA_STRUCT:
		fields := make([]layout.Field, counts.next())
		lengths, offsets := counts.take(len(fields)), addresses.take(len(fields))
		for i := range fields {
			fields[i] = layout.Field{Offset: offsets[i], Count: lengths[i], Type: parts[i]}
		}
		return layout.Struct(fields...)
	case C.SHMRMA_SUBARRAY:
		n := integers.next()
		return layout.Subarray(counts.take(n), counts.take(n), counts.take(n), order(r, integers.next()), old)
	case C.SHMRMA_DARRAY:
		return darray(r, integers, counts, old)
	default:
		return old, nil
	}
}

func order(r *C.struct_shmrma_recipe, value int) layout.Order {
	if value == int(r.order_c) {
		return layout.RowMajor
	}
	return layout.ColumnMajor
}

func darray(r *C.struct_shmrma_recipe, integers, counts *arguments, old *layout.Type) (*layout.Type, error) {
	_, rank, n := integers.next(), integers.next(), integers.next()
	sizes, distributions, lengths, processes := counts.take(n), integers.take(n), integers.take(n), integers.take(n)
	dimensions := make([]layout.Dimension, n)
	for i := range dimensions {
		d := &dimensions[i]
		d.Size, d.Processes = sizes[i], processes[i]
		switch C.int(distributions[i]) {
		case r.distribute_block:
			d.Distribution = layout.Block
		case r.distribute_cyclic:
			d.Distribution = layout.Cyclic
		}
		if lengths[i] != int(r.default_darg) {
			d.BlockLength = lengths[i]
		}
	}
	return layout.Darray(rank, dimensions, order(r, integers.next()), old)
}
