package transfer

import (
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
)

const (
	// spansPerCall bounds the list that one batch hands to the kernel at a time.
	spansPerCall = 1024
	// Reading a gap this long costs less than starting another span. No page fits into it,
	// so a read across gaps touches only pages that hold data.
	longestGapRead = 1 << 10
)

// ApplyByCMA carries out the batch with system calls. The caller is inside the owner's
// gate, and holds the Stripes if the action is atomic.
func (b *Batch) ApplyByCMA(process cma.Process, a Action, operand, result []byte) error {
	switch {
	case a.Mode == Put || a.Mode == Accumulate && a.Op == element.Replace:
		return b.scatter(process, operand)
	case len(operand) == 0 && len(result) > 0:
		return b.gather(process, result)
	}
	values := b.stage(forUpdate, b.Size)
	if err := b.gather(process, values); err != nil || !a.update(values, operand, result) {
		return err
	}
	return b.scatter(process, values)
}

// scatter writes packed to the batch's runs, and nothing to the gaps between them.
func (b *Batch) scatter(process cma.Process, packed []byte) error {
	b.spans = b.spans[:0]
	size := 0
	for _, run := range b.Runs {
		for i := range run.Count {
			b.spans = append(b.spans, cma.Span{Address: uintptr(run.Offset + i*run.Stride), Length: run.Block})
			if size += run.Block; len(b.spans) < spansPerCall && size < len(packed) {
				continue
			}
			if err := process.Scatter(packed[:size], b.spans); err != nil {
				return err
			}
			packed, b.spans, size = packed[size:], b.spans[:0], 0
		}
	}
	return nil
}

// gather reads the batch's runs into packed. Blocks that lie close together are read as one span.
func (b *Batch) gather(process cma.Process, packed []byte) error {
	if b.Runs[0].Block == len(packed) {
		return process.Read(packed, uintptr(b.Runs[0].Offset))
	}
	b.spans, b.pieces = b.spans[:0], b.pieces[:0]
	size := 0 // of the spans
	for index, run := range b.Runs {
		most := 1
		if step := max(run.Stride, -run.Stride); step <= run.Block+longestGapRead {
			most = max(1, batchBytes/max(step, 1))
		}
		for run.Count > 0 {
			piece := run
			piece.Count = min(run.Count, most)
			run.Offset, run.Count = run.Offset+piece.Count*run.Stride, run.Count-piece.Count
			size = b.cover(piece, size)
			if len(b.spans) < spansPerCall && size < batchBytes && (run.Count > 0 || index < len(b.Runs)-1) {
				continue
			}
			covered := b.stage(forSpans, size)
			if err := process.Gather(covered, b.spans); err != nil {
				return err
			}
			for _, p := range b.pieces {
				arch.CopyStrided(unsafe.Pointer(&packed[0]), p.Block, unsafe.Pointer(&covered[p.Offset]), p.Stride, p.Block, p.Count)
				packed = packed[p.Block*p.Count:]
			}
			b.spans, b.pieces, size = b.spans[:0], b.pieces[:0], 0
		}
	}
	return nil
}

// cover extends the spans, which hold size bytes, over a piece, and notes its offset in them. It returns their new size.
func (b *Batch) cover(piece layout.Run, size int) int {
	low, length := runSpan(piece)
	if n := len(b.spans); n == 0 || uintptr(low)-b.spans[n-1].Address-uintptr(b.spans[n-1].Length) > longestGapRead {
		b.spans = append(b.spans, cma.Span{Address: uintptr(low)})
	}
	last := &b.spans[len(b.spans)-1]
	start := size - last.Length
	last.Length = int(uintptr(low)-last.Address) + length
	piece.Offset += start - int(last.Address)
	b.pieces = append(b.pieces, piece)
	return start + last.Length
}
