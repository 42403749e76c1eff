// Package layout describes where the bytes of a message lie in memory, by the
// rules of MPI 4.1's derived datatypes, and moves them.
//
// A constructor reduces its type map to a few nested loops, so a type costs
// memory in proportion to its description and never to its data. Types share
// those loops, which nobody changes and the garbage collector frees. That is
// why freeing a type disturbs neither its descendants nor a Cursor.
//
// A Cursor lists a type's blocks as runs, for routes that describe them to someone
// else. To move data, a type is compiled into a Plan, which a Walker runs.
//
// Measure is the one check on the way to memory. Cursor, Walker and Copy trust that
// it has accepted their type and count.
package layout

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/element"
)

// Every error of this package matches one of these.
var (
	ErrInvalid  = errors.New("invalid datatype argument")
	ErrFreed    = errors.New("datatype has been freed")
	ErrOverflow = errors.New("datatype overflows 64 bits")
	ErrTooDeep  = errors.New("datatype is nested too deeply")
)

// maxDepth limits the loops that remain nested after normalisation. An array
// dimension costs at most three; Dup, Resized and dense levels cost none.
const maxDepth = 128

// A Type is immutable apart from its freed mark and its cached plan.
type Type struct {
	typeMap
	extent       int
	dense        bool
	predefined   bool
	freed        atomic.Bool
	plan         atomic.Pointer[Plan]
	leaf         Step // if not empty, how the row of instances begins, so that most transfers need no plan
	instance     body // the root alone, so that a Cursor can loop over it without allocating
	instancePart [1]loop
}

// A Shape summarises some instances of a type. With no data it is dense, and
// its bounds are zero.
type Shape struct {
	Size      int  // bytes of data
	Low, High int  // the data lies in [Low, High); High-Low does not overflow
	Dense     bool // the data is one ascending block at Low
}

// Kind returns the kind of t's elements, or element.Mixed if they differ.
func (t *Type) Kind() element.Kind { return t.kind }

// Size returns the bytes of data in one instance.
func (t *Type) Size() int { return t.size }

// Blocks returns the number of blocks in one instance, some of which may adjoin.
func (t *Type) Blocks() int { return t.instance.blocks }

// Extent returns the distance from one instance to the next.
func (t *Type) Extent() int { return t.extent }

// LowerBound returns the offset at which an instance's extent begins.
func (t *Type) LowerBound() int {
	if t.marked {
		return t.markers.low
	}
	return t.data.low
}

// TrueBounds returns the range [low, high) that holds one instance's data.
func (t *Type) TrueBounds() (low, high int) { return t.data.low, t.data.high }

// Measure returns the shape of count instances of t. It allocates only to
// report a nil or freed type, a negative count or an overflow.
func (t *Type) Measure(count int) (Shape, error) {
	if t == nil || t.freed.Load() || count < 0 {
		return Shape{}, t.refuse(count)
	}
	if count == 1 {
		return Shape{t.size, t.data.low, t.data.high, t.dense}, nil
	}
	if count == 0 || t.size == 0 {
		return Shape{Dense: true}, nil
	}
	var c checked
	size := c.mul(count, t.size)
	data := c.sweep(t.data, c.mul(count-1, t.extent))
	c.sub(data.high, data.low)
	if c.overflow {
		return Shape{}, t.refuse(count)
	}
	return Shape{size, data.low, data.high, t.dense && t.extent == t.size}, nil
}

// refuse says why Measure failed.
func (t *Type) refuse(count int) error {
	if err := t.usable(); err != nil {
		return err
	}
	if count < 0 {
		return fmt.Errorf("%w: count %d is negative", ErrInvalid, count)
	}
	return fmt.Errorf("%w: %d instances of size %d and extent %d", ErrOverflow, count, t.size, t.extent)
}

func (t *Type) usable() error {
	if t == nil {
		return fmt.Errorf("%w: nil type", ErrInvalid)
	}
	if t.freed.Load() {
		return ErrFreed
	}
	return nil
}

// Free makes Measure and the constructors refuse t from now on.
func (t *Type) Free() error {
	switch {
	case t == nil:
		return t.usable()
	case t.predefined:
		return fmt.Errorf("%w: the predefined type %v cannot be freed", ErrInvalid, t.kind)
	case t.freed.Swap(true):
		return ErrFreed
	}
	return nil
}
