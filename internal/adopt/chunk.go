package adopt

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// These bound one freeze's pause and the extra memory.
const (
	chunkData = 4 << 20
	chunkSpan = 256 << 20
)

// A chunk is the pages of one freeze.
type chunk struct {
	vma.Range
	resident []vma.Range // when the chunk was planned, so only a hint
}

// chunks divides r at multiples of chunkData, taking sparse memory in longer strides.
func chunks(r vma.Range) (all []chunk) {
	flags := make([]byte, min(r.Size(), chunkData)/pageSize)
	var data uintptr
	for at := r.Start; at < r.End; {
		step := vma.Range{Start: at, End: min(r.End, (at+chunkData)&^(chunkData-1))}
		resident, size := residentIn(step, flags)
		if len(all) == 0 || data+size > chunkData || all[len(all)-1].Size() >= chunkSpan {
			all, data = append(all, chunk{Range: step}), 0
		}
		last := &all[len(all)-1]
		last.End, last.resident = step.End, append(last.resident, resident...)
		at, data = step.End, data+size
	}
	return all
}

func residentIn(r vma.Range, flags []byte) (runs []vma.Range, size uintptr) {
	if _, _, errno := unix.RawSyscall(unix.SYS_MINCORE, r.Start, r.Size(), uintptr(unsafe.Pointer(&flags[0]))); errno != 0 {
		return nil, r.Size()
	}
	for i, flag := range flags[:r.Size()/pageSize] {
		if flag&1 == 0 {
			continue
		}
		at := r.Start + uintptr(i)*pageSize
		if len(runs) == 0 || runs[len(runs)-1].End != at {
			runs = append(runs, vma.Range{Start: at})
		}
		runs[len(runs)-1].End = at + pageSize
		size += pageSize
	}
	return runs, size
}

// populate faults in the resident pages of the chunk's image at start.
func (c chunk) populate(start, advice uintptr) {
	for _, r := range c.resident {
		advise(vma.Range{Start: start + r.Start - c.Start, End: start + r.End - c.Start}, advice)
	}
}
