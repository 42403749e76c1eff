package transfer

import (
	"sync"

	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/layout"
)

// Limits of one batch, and so of one frame.
const (
	batchBytes   = 256 << 10
	LongestBatch = 4 << 20 // if nothing is staged; writes of 256 KiB cost a TCP stream a third of its rate
	batchRuns    = 2048
	extraRuns    = 32 // to finish an element that has holes
)

// Batch is a bounded piece of a transfer: some runs of the target, whose offsets are
// the owner's addresses, and the packed data that goes with them.
type Batch struct {
	Runs   []layout.Run
	Size   int // bytes in Runs
	Offset int // bytes in earlier batches

	target          layout.Cursor
	operand, result layout.Walker
	spans           []cma.Span
	pieces          []layout.Run // of Runs, at their offsets in spans
	staging         [4][]byte
}

// The uses of Batch.staging.
const (
	forOperand = iota
	forResult
	forUpdate
	forSpans
)

var batches = sync.Pool{New: func() any { return new(Batch) }}

// NewBatch returns a batch for Decode. The caller must Release it.
func NewBatch() *Batch { return batches.Get().(*Batch) }

// Release keeps the batch's buffers for another.
func (b *Batch) Release() { batches.Put(b) }

// StartBatches returns a batch that stands before x's first. The caller must Release it.
func StartBatches(x *Transfer) *Batch {
	b := NewBatch()
	b.Size, b.Offset = 0, 0
	b.target.Reset(x.Target.Type, x.Target.Count)
	if x.Operand.Type != nil && !x.Operand.Dense {
		b.operand.Reset(x.Operand.Type, x.Operand.Count)
	}
	if x.Result.Type != nil && !x.Result.Dense {
		b.result.Reset(x.Result.Type, x.Result.Count)
	}
	return b
}

// Next moves to the next batch, which holds whole elements, and reports whether there is one.
func (b *Batch) Next(x *Transfer) bool {
	b.Runs, b.Size, b.Offset = b.Runs[:0], 0, b.Offset+b.Size
	unit := x.elementSize()
	limit := min(x.Size-b.Offset, batchBytes/unit*unit)
	if x.Target.Dense && (x.Mode == Put && x.Operand.Dense || x.Mode == Get && x.Result.Dense) {
		limit = min(x.Size-b.Offset, LongestBatch)
	}
	for b.Size < limit {
		run, _ := b.target.Next(limit - b.Size)
		run.Offset += int(x.Target.Base)
		b.Runs = append(b.Runs, run)
		b.Size += run.Block * run.Count
		if len(b.Runs) == batchRuns {
			limit = (b.Size + unit - 1) / unit * unit
		}
	}
	return b.Size > 0
}

// Each calls apply at every batch, with its packed operand and room for its result.
func (b *Batch) Each(x *Transfer, apply func(operand, result []byte) error) error {
	for b.Next(x) {
		operand, size := b.PackedOperand(x), x.ResultSize(b.Size)
		staged := size > 0 && !x.Result.Dense
		var result []byte
		if staged {
			result = b.stage(forResult, size)
		} else {
			result = x.Result.Bytes(b.Offset, size)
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

func (b *Batch) stage(use, size int) []byte {
	if cap(b.staging[use]) < size {
		b.staging[use] = make([]byte, max(size, min(2*cap(b.staging[use]), batchBytes)))
	}
	return b.staging[use][:size]
}

// PackedOperand returns the batch's operand, from where it lies if it can.
func (b *Batch) PackedOperand(x *Transfer) []byte {
	size := x.OperandSize(b.Size)
	if size == 0 || x.Operand.Dense {
		return x.Operand.Bytes(b.Offset, size)
	}
	packed := b.stage(forOperand, size)
	b.operand.Pack(packed, x.Operand.Base)
	return packed
}

// Buffers returns room for the batch's packed operand and result.
func (b *Batch) Buffers(a Action) (operand, result []byte) {
	return b.stage(forOperand, a.OperandSize(b.Size)), b.stage(forResult, a.ResultSize(b.Size))
}

// Stripes returns those that an atomic action on the batch must hold.
func (b *Batch) Stripes() (set arena.StripeSet) {
	for _, run := range b.Runs {
		set |= arena.StripesOf(runSpan(run))
	}
	return set
}

// runSpan returns the address of a run's lowest byte, and the bytes up to its highest.
func runSpan(run layout.Run) (low uint64, size int) {
	reach := run.Stride * (run.Count - 1)
	return uint64(run.Offset + min(reach, 0)), max(reach, -reach) + run.Block
}
