package layout

import (
	"unsafe"

	"github.com/shmrma/shmrma/arch"
)

// Pack fills packed with the next bytes of the data at base, or with as many as
// are left. Here and below, a base may be nil if the offsets are addresses
// outside the Go heap.
func (c *Cursor) Pack(packed []byte, base unsafe.Pointer) {
	c.transfer(unsafe.Pointer(unsafe.SliceData(packed)), base, len(packed), packing)
}

// Unpack stores packed as the next bytes of the data at base, or as many as
// are left. It writes nothing to the gaps.
func (c *Cursor) Unpack(base unsafe.Pointer, packed []byte) {
	c.transfer(base, unsafe.Pointer(unsafe.SliceData(packed)), len(packed), unpacking)
}

// Copy copies data from one layout straight to another, until either ends. It
// writes nothing to the gaps. Measure must have accepted both. The data may
// overlap only if both are dense.
func Copy(dst unsafe.Pointer, dstType *Type, dstCount int, src unsafe.Pointer, srcType *Type, srcCount int) {
	var to, from loop
	to.instances(dstType, dstCount)
	from.instances(srcType, srcCount)
	if to.body == nil && from.body == nil {
		copyRuns(dst, &remainder{Run: to.Run}, src, &remainder{Run: from.Run})
		return
	}
	var c Cursor
	switch {
	case to.isBlock():
		c.Reset(srcType, srcCount)
		c.transfer(unsafe.Add(dst, to.Offset), src, to.Block, packing)
	case from.isBlock():
		c.Reset(dstType, dstCount)
		c.transfer(dst, unsafe.Add(src, from.Offset), from.Block, unpacking)
	case dstType == srcType:
		c.Reset(dstType, min(dstCount, srcCount))
		c.transfer(dst, src, c.total, mirroring)
	default:
		var reader Cursor
		c.Reset(dstType, dstCount)
		reader.Reset(srcType, srcCount)
		for c.ready() && reader.ready() {
			copyRuns(dst, &c.current, src, &reader.current)
		}
	}
}

// copyRuns copies until either run is used up.
func copyRuns(dst unsafe.Pointer, to *remainder, src unsafe.Pointer, from *remainder) {
	for to.Count > 0 && from.Count > 0 {
		d, s := unsafe.Add(dst, to.start()), unsafe.Add(src, from.start())
		block, count, dstStride, srcStride := pairUp(to, from)
		if count == 1 {
			arch.Copy(d, s, block)
		} else {
			arch.CopyStrided(d, dstStride, s, srcStride, block, count)
		}
	}
}

// pairUp takes from both runs the most that one kernel call can copy.
func pairUp(to, from *remainder) (block, count, dstStride, srcStride int) {
	switch {
	case to.Block == from.Block && to.cut|from.cut == 0:
		count = min(to.Count, from.Count)
		to.skipBlocks(count)
		from.skipBlocks(count)
		return to.Block, count, to.Stride, from.Stride
	case from.cut == 0 && from.Block <= to.head():
		return from.Block, to.cover(from), from.Block, from.Stride
	case to.cut == 0 && to.Block <= from.head():
		return to.Block, from.cover(to), to.Stride, to.Block
	}
	block = min(to.head(), from.head())
	to.skipBytes(block)
	from.skipBytes(block)
	return block, 1, 0, 0
}

// cover matches as many whole blocks of short as fit in r's first block, moves
// both past them, and returns their number.
func (r *remainder) cover(short *remainder) int {
	count := short.Count
	if short.size() > r.head() {
		count = r.head() / short.Block
	}
	r.skipBytes(count * short.Block)
	short.skipBlocks(count)
	return count
}
