package datatype

import "github.com/shmrma/shmrma/internal/layout"

// Contiguous returns count consecutive instances of old.
func Contiguous(count int, old *Type) (*Type, error) {
	return wrap(layout.Contiguous(count, old.layout()))
}

// Vector returns count blocks of length instances of old. Each starts stride
// extents of old after the one before; a negative stride goes backwards.
func Vector(count, length, stride int, old *Type) (*Type, error) {
	return wrap(layout.Vector(count, length, stride, old.layout()))
}

// HVector is [Vector] with the stride in bytes.
func HVector(count, length, stride int, old *Type) (*Type, error) {
	return wrap(layout.HVector(count, length, stride, old.layout()))
}

// Indexed returns blocks of lengths[i] instances of old, which start at
// displacements[i] extents of old. They may be in any order.
func Indexed(lengths, displacements []int, old *Type) (*Type, error) {
	return wrap(layout.Indexed(lengths, displacements, old.layout()))
}

// HIndexed is [Indexed] with the displacements in bytes.
func HIndexed(lengths, displacements []int, old *Type) (*Type, error) {
	return wrap(layout.HIndexed(lengths, displacements, old.layout()))
}

// IndexedBlock is [Indexed] with one length for all blocks.
func IndexedBlock(length int, displacements []int, old *Type) (*Type, error) {
	return wrap(layout.IndexedBlock(length, displacements, old.layout()))
}

// HIndexedBlock is [IndexedBlock] with the displacements in bytes.
func HIndexedBlock(length int, displacements []int, old *Type) (*Type, error) {
	return wrap(layout.HIndexedBlock(length, displacements, old.layout()))
}

// A Field is one member of a [Struct].
type Field struct {
	Offset int // in bytes
	Count  int // consecutive instances of Type; a field with 0 is left out
	Type   *Type
}

// Struct returns the fields in the order given. Its extent is padded like that
// of a struct with just those fields; use [Resized] to skip others at either end.
func Struct(fields ...Field) (*Type, error) {
	converted := make([]layout.Field, len(fields))
	for i, f := range fields {
		converted[i] = layout.Field{Offset: f.Offset, Count: f.Count, Type: f.Type.layout()}
	}
	return wrap(layout.Struct(converted...))
}

// Resized returns old's data with a new lower bound and extent, both in bytes.
// The extent may be smaller than the data, so that instances interleave, or
// negative. A type made from the result takes its bounds from resized parts alone.
func Resized(lowerBound, extent int, old *Type) (*Type, error) {
	return wrap(layout.Resized(lowerBound, extent, old.layout()))
}

// An Order says which dimension of an array varies fastest in memory.
type Order int

// The orders of an array.
const (
	RowMajor    = Order(layout.RowMajor)    // the last, as in Go and C
	ColumnMajor = Order(layout.ColumnMajor) // the first, as in Fortran
)

// Subarray returns a box within an array of old. In dimension i the array has
// sizes[i] elements, and the box has subsizes[i] of them from index starts[i].
// The lower bound is 0, and the extent is that of the whole array.
func Subarray(sizes, subsizes, starts []int, order Order, old *Type) (*Type, error) {
	return wrap(layout.Subarray(sizes, subsizes, starts, layout.Order(order), old.layout()))
}

// A Distribution says how a dimension of an array is dealt out to processes.
type Distribution int

// The distributions of a dimension.
const (
	Undistributed = Distribution(layout.Undistributed) // the first process has all of it
	Block         = Distribution(layout.Block)         // one block each
	Cyclic        = Distribution(layout.Cyclic)        // blocks in turn
)

// A Dimension is one dimension of a [Darray] and of its grid of processes.
type Dimension struct {
	Size         int // elements in the whole array
	Processes    int // at least 1
	Distribution Distribution
	BlockLength  int // 0 is the default: an even share for Block, 1 for Cyclic
}

// Darray returns the elements that rank owns in a distributed array of old.
// Ranks fill the grid of processes in row-major order, whatever the array's.
// The lower bound is 0, and the extent is that of the whole array.
func Darray(rank int, dimensions []Dimension, order Order, old *Type) (*Type, error) {
	converted := make([]layout.Dimension, len(dimensions))
	for i, d := range dimensions {
		converted[i] = layout.Dimension{
			Size: d.Size, Processes: d.Processes,
			Distribution: layout.Distribution(d.Distribution), BlockLength: d.BlockLength,
		}
	}
	return wrap(layout.Darray(rank, converted, layout.Order(order), old.layout()))
}
