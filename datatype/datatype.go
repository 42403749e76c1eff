// Package datatype describes data that is not one block of memory: a column of
// a matrix, a face of a grid, a list of cells, some fields of a struct. One-sided
// operations take such a layout for each side, and the two may differ.
//
// The constructors, and the rules for bounds, extents and padding, are those of
// MPI 4.1. A type needs no commit, and is safe for use by many goroutines. It
// costs memory in proportion to its description, never to its data, and a
// regular list of blocks becomes a stride.
//
// Sizes and offsets have 64 bits, and overflow is an error. A type may nest 128
// loops, of which an array dimension takes at most three.
package datatype

import "github.com/shmrma/shmrma/internal/layout"

// Every error of this package matches one of these.
var (
	// ErrInvalid reports a nil type, a negative count, or arguments that
	// contradict each other.
	ErrInvalid = layout.ErrInvalid
	// ErrFreed reports the use of a type after its Free.
	ErrFreed = layout.ErrFreed
	// ErrOverflow reports a size, offset or extent that does not fit in an int.
	ErrOverflow = layout.ErrOverflow
	// ErrTooDeep reports a type that exceeds the limit on nesting.
	ErrTooDeep = layout.ErrTooDeep
)

// A Type is a sequence of elements, each at an offset in bytes from the start
// of a buffer.
type Type layout.Type

func (t *Type) layout() *layout.Type { return (*layout.Type)(t) }

func wrap(t *layout.Type, err error) (*Type, error) { return (*Type)(t), err }

// Size returns the bytes of data in one instance of t, without its gaps.
func (t *Type) Size() int { return t.layout().Size() }

// Extent returns the distance in bytes from one instance of t to the next. That
// is the span of its data, rounded up to the alignment of its elements, unless
// [Resized], [Subarray] or [Darray] set the bounds of t or of a part of it.
func (t *Type) Extent() int { return t.layout().Extent() }

// LowerBound returns the offset in bytes at which t's extent begins.
func (t *Type) LowerBound() int { return t.layout().LowerBound() }

// TrueBounds returns the offsets of the lowest byte of t's data and of the byte
// after the highest, whatever its extent. Both are 0 if t has no data.
func (t *Type) TrueBounds() (low, high int) { return t.layout().TrueBounds() }

// Dup returns a type equal to t that is freed on its own.
func (t *Type) Dup() (*Type, error) { return wrap(layout.Dup(t.layout())) }

// Free makes new operations and constructors refuse t. Operations under way and
// types made from t are unaffected. Calling it is optional, as the garbage
// collector reclaims a type's memory. A predefined type cannot be freed.
func (t *Type) Free() error { return t.layout().Free() }
