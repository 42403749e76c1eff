// Package transfer describes one checked put, get or atomic operation, and carries it out: on
// mapped Memory, or Batch by Batch by CMA, from a frame or from a lane of the queue.
//
// Origins (package route) and owners (package serve) thus run the same code.
package transfer

import (
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
)

// Mode is what a transfer does.
type Mode uint8

// The modes. From Accumulate on, they are atomic by element.
const (
	Put Mode = iota
	Get
	Accumulate
	Fetch   // accumulate, and return the old values
	Compare // one element without padding; the operand is the new value, then the expected one
	modes
)

// Action is a mode, with the operation and element kind of the atomic ones.
type Action struct {
	Mode Mode
	Op   element.Op
	Kind element.Kind
}

func (a Action) elementSize() int {
	if a.Mode < Accumulate {
		return 1
	}
	return a.Kind.Size()
}

// Valid reports whether an action that a peer has sent can be applied to size bytes.
func (a Action) Valid(size int) bool {
	switch a.Mode {
	case Put, Get:
		return true
	case Compare:
		return element.Allows(element.Replace, a.Kind) && size == a.Kind.Size()
	}
	return a.Mode < modes && element.Allows(a.Op, a.Kind) && size%a.Kind.Size() == 0
}

// OperandSize returns the bytes that travel to a target of the given size.
func (a Action) OperandSize(size int) int {
	switch {
	case a.Mode == Compare:
		return 2 * size
	case a.Mode == Get || a.Mode != Put && a.Op == element.NoOp:
		return 0
	}
	return size
}

// ResultSize returns the bytes that travel back.
func (a Action) ResultSize(size int) int {
	if a.Mode == Put || a.Mode == Accumulate {
		return 0
	}
	return size
}

// Data is Count instances of Type at Base, with their measured Shape.
type Data struct {
	Base  uintptr // of the target: an address of the owner's
	Count int
	Type  *layout.Type
	layout.Shape
}

// Buffer is data in this process.
type Buffer struct {
	Base  unsafe.Pointer
	Count int
	Type  *layout.Type
	layout.Shape
}

// Transfer is one checked operation that moves Size bytes, at least one. Operand and Result do not overlap.
type Transfer struct {
	Action
	Size            int
	Operand, Result Buffer
	Target          Data
	Blocking        bool // the caller waits for the result at once, so no flush need cover it
}

// Span returns the owner's addresses between the target's first and last byte.
func (x *Transfer) Span() (low uint64, size int) {
	return uint64(x.Target.Base) + uint64(x.Target.Low), x.Target.High - x.Target.Low
}

// Overlaps reports whether the spans of two buffers meet.
func (b *Buffer) Overlaps(other *Buffer) bool {
	return uintptr(b.Base)+uintptr(b.Low) < uintptr(other.Base)+uintptr(other.High) &&
		uintptr(other.Base)+uintptr(other.Low) < uintptr(b.Base)+uintptr(b.High)
}

// Packed copies the data into space, which has the data's size, and returns the copy.
func (b *Buffer) Packed(space []byte) Buffer {
	packed := Buffer{unsafe.Pointer(&space[0]), len(space), layout.Of(element.Uint8), layout.Shape{Size: len(space), High: len(space), Dense: true}}
	layout.Copy(packed.Base, packed.Type, packed.Count, b.Base, b.Type, b.Count)
	return packed
}

// Bytes returns part of dense data.
func (b *Buffer) Bytes(offset, size int) []byte {
	if size == 0 {
		return nil
	}
	return unsafe.Slice((*byte)(Pointer(uintptr(b.Base)+uintptr(b.Low+offset))), size)
}

// Pointer makes a pointer of an address that a mapping, or a region's registry, keeps valid.
func Pointer(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }
