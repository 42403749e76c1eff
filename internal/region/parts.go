package region

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// A region is adopted in parts, which are aligned in the owner's address space. Once
// it has one, its record names a bitmap in the owner's heap, with a bit for each.
//
// Ordering: a bit is set after its pages have been swapped, and stays until the region is
// detached. All accesses are sequentially consistent, so a reader that sees it may map them.
const (
	// PartShift is the log2 of the least part. Smaller ones would save little of a freeze's time.
	PartShift    = 16
	maxPartsLog2 = 20
)

// A Range is the owner's addresses from Start up to End.
type Range struct{ Start, End uint64 }

// Size returns the length in bytes.
func (r Range) Size() int { return int(r.End - r.Start) }

// Holds reports whether the size bytes at address lie in r.
func (r Range) Holds(address uint64, size int) bool {
	return address >= r.Start && address <= r.End && uint64(size) <= r.End-address
}

func (r Range) partShift() int { return max(PartShift, bits.Len64(r.End-r.Start)-maxPartsLog2) }

// part returns the number of the part of the region r that holds address.
func (r Range) part(address uint64) int { return int(address>>r.partShift() - r.Start>>r.partShift()) }

// Parts returns the whole parts of the region r that some meets. A part that is cut
// short by an end of r goes with its neighbour, so a small region is never divided.
func (r Range) Parts(some Range) Range {
	size := uint64(1) << r.partShift()
	whole := some.aligned(size)
	if whole.Start < r.Start+size {
		whole.Start = r.Start
	}
	if whole.End+size > r.End {
		whole.End = r.End
	}
	return whole
}

func (r Range) clip(some Range) Range { return Range{max(r.Start, some.Start), min(r.End, some.End)} }

func (r Range) aligned(size uint64) Range {
	return Range{r.Start &^ (size - 1), (r.End + size - 1) &^ (size - 1)}
}

type bitmap []atomic.Uint64

func (r Range) bitmapSize() int { return (r.part(r.End-1)/64 + 1) * 8 }

func (r Range) bitmapAt(p unsafe.Pointer) bitmap {
	return unsafe.Slice((*atomic.Uint64)(p), r.bitmapSize()/8)
}

func (b bitmap) has(part int) bool { return b[part/64].Load()>>(part%64)&1 != 0 }

func (b bitmap) set(first, last int) {
	for part := first; part <= last; part++ {
		b[part/64].Or(1 << (part % 64))
	}
}

// runEnd returns the first part that is not set, from this one on.
func (b bitmap) runEnd(part int) int {
	for part/64 < len(b) {
		ones := bits.TrailingZeros64(^(b[part/64].Load() >> (part % 64)))
		if part += ones; ones == 0 {
			break
		}
	}
	return part
}

// runStart returns the lowest part from which all are set, up to the one below this.
func (b bitmap) runStart(part int) int {
	for part > 0 {
		ones := bits.LeadingZeros64(^(b[(part-1)/64].Load() << (63 - (part-1)%64)))
		if part -= ones; ones == 0 {
			break
		}
	}
	return part
}

// adopted returns nil for a region with no adopted part, or if this process can map no more.
func (r *Reader) adopted(found *Region) bitmap {
	if found.parts == 0 {
		return nil
	}
	p, err := r.heap.Map(found.parts, found.bitmapSize())
	if err != nil {
		return nil
	}
	return found.bitmapAt(p)
}

// Mappable returns the longest range around an address of a region that lies at the region's Place. It may be empty.
func (r *Reader) Mappable(found *Region, address uint64) Range {
	if found.State == Adopted || found.State == BornShared {
		return found.Range
	}
	b := r.adopted(found)
	if b == nil || !b.has(found.part(address)) {
		return Range{}
	}
	shift, part := found.partShift(), found.part(address)
	start := func(part int) uint64 { return (found.Start>>shift + uint64(part)) << shift }
	return found.clip(Range{start(b.runStart(part)), start(b.runEnd(part))})
}

// PartlyAdopted reports whether a range of a region meets an adopted part.
func (r *Reader) PartlyAdopted(found *Region, some Range) bool {
	b := r.adopted(found)
	for part, last := found.part(some.Start), found.part(some.End-1); b != nil && part <= last; part++ {
		if b.has(part) {
			return true
		}
	}
	return false
}

// Asked reports whether the owner has a Request for the region in hand, or rests after one that it had to put off.
func (r *Region) Asked() bool { return r.record.asked.Load() != 0 }

// A Request asks the owner to adopt the hot parts of a region.
type Request struct {
	Range
	Index    uint32 // of the region's record
	OnlyRead bool
}

// Ask returns a Request that the caller must send, unless the region is Asked.
func (r *Region) Ask(hot Range, onlyRead bool) (request Request, ok bool) {
	return Request{hot, r.index, onlyRead}, r.record.asked.CompareAndSwap(0, 1)
}
