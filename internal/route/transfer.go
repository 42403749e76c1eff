package route

import (
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/cma"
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

// operandSize returns the bytes that travel to a target of the given size.
func (a Action) operandSize(size int) int {
	switch {
	case a.Mode == Compare:
		return 2 * size
	case a.Mode == Get || a.Mode != Put && a.Op == element.NoOp:
		return 0
	}
	return size
}

// resultSize returns the bytes that travel back.
func (a Action) resultSize(size int) int {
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

// span returns the owner's addresses between the target's first and last byte.
func (x *Transfer) span() (low uint64, size int) {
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

func (b *Buffer) bytes(offset, size int) []byte {
	if size == 0 {
		return nil
	}
	return unsafe.Slice((*byte)(Pointer(uintptr(b.Base)+uintptr(b.Low+offset))), size)
}

// Limits of one batch, and so of one frame.
const (
	batchBytes = 256 << 10
	blockBytes = 4 << 20 // if nothing is staged; writes of 256 KiB cost a TCP stream a third of its rate
	batchRuns  = 2048
	spareRuns  = 32 // to finish an element that has holes
)

// batch is a bounded piece of a transfer: some runs of the target, whose offsets are
// the owner's addresses, and the packed data that goes with them.
type batch struct {
	runs   []layout.Run
	size   int // bytes in runs
	offset int // bytes in earlier batches

	target          layout.Cursor
	operand, result layout.Walker
	spans           []cma.Span
	pieces          []layout.Run // of runs, at their offsets in spans
	staging         [4][]byte
}

// The uses of batch.staging.
const (
	forOperand = iota
	forResult
	forUpdate
	forSpans
)

var batches = sync.Pool{New: func() any { return new(batch) }}

func startBatches(x *Transfer) *batch {
	b := batches.Get().(*batch)
	b.size, b.offset = 0, 0
	b.target.Reset(x.Target.Type, x.Target.Count)
	if x.Operand.Type != nil && !x.Operand.Dense {
		b.operand.Reset(x.Operand.Type, x.Operand.Count)
	}
	if x.Result.Type != nil && !x.Result.Dense {
		b.result.Reset(x.Result.Type, x.Result.Count)
	}
	return b
}

// next moves to the next batch, which holds whole elements, and reports whether there is one.
func (b *batch) next(x *Transfer) bool {
	b.runs, b.size, b.offset = b.runs[:0], 0, b.offset+b.size
	unit := x.elementSize()
	limit := min(x.Size-b.offset, batchBytes/unit*unit)
	if x.Target.Dense && (x.Mode == Put && x.Operand.Dense || x.Mode == Get && x.Result.Dense) {
		limit = min(x.Size-b.offset, blockBytes)
	}
	for b.size < limit {
		run, _ := b.target.Next(limit - b.size)
		run.Offset += int(x.Target.Base)
		b.runs = append(b.runs, run)
		b.size += run.Block * run.Count
		if len(b.runs) == batchRuns {
			limit = (b.size + unit - 1) / unit * unit
		}
	}
	return b.size > 0
}

// each calls apply at every batch, with its packed operand and room for its result.
func (b *batch) each(x *Transfer, apply func(operand, result []byte) error) error {
	for b.next(x) {
		operand, size := b.packedOperand(x), x.resultSize(b.size)
		staged := size > 0 && !x.Result.Dense
		var result []byte
		if staged {
			result = b.stage(forResult, size)
		} else {
			result = x.Result.bytes(b.offset, size)
		}
		if err := apply(operand, result); err != nil {
			return err
		}
		if staged {
			b.result.Unpack(x.Result.Base, result)
		}
	}
	return nil
}

func (b *batch) stage(use, size int) []byte {
	if cap(b.staging[use]) < size {
		b.staging[use] = make([]byte, max(size, min(2*cap(b.staging[use]), batchBytes)))
	}
	return b.staging[use][:size]
}

// packedOperand returns the batch's operand, from where it lies if it can.
func (b *batch) packedOperand(x *Transfer) []byte {
	size := x.operandSize(b.size)
	if size == 0 || x.Operand.Dense {
		return x.Operand.bytes(b.offset, size)
	}
	packed := b.stage(forOperand, size)
	b.operand.Pack(packed, x.Operand.Base)
	return packed
}

// runSpan returns the address of a run's lowest byte, and the bytes up to its highest.
func runSpan(run layout.Run) (low uint64, size int) {
	reach := run.Stride * (run.Count - 1)
	return uint64(run.Offset + min(reach, 0)), max(reach, -reach) + run.Block
}
