package layout

import (
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/kernel"
)

// Copy copies data from one layout straight to another, until either ends. Measure must
// have accepted both. The data may overlap only if both are dense.
//
// Nothing in this file touches the gaps between blocks, and a base may be nil if the
// offsets are addresses outside the Go heap.
func Copy(dst unsafe.Pointer, dstType *Type, dstCount int, src unsafe.Pointer, srcType *Type, srcCount int) {
	var to, from Walker
	to.Reset(dstType, dstCount)
	from.Reset(srcType, srcCount)
	to.Copy(dst, &from, src, min(to.left, from.left))
	to.Release()
	from.Release()
}

// Pack fills packed with the next bytes of the data at base, or with as many as are left.
func (w *Walker) Pack(packed []byte, base unsafe.Pointer) {
	to := Walker{leaf: &packedRow}
	to.Copy(unsafe.Pointer(unsafe.SliceData(packed)), w, base, min(len(packed), w.left))
}

// Unpack stores packed as the next bytes of the data at base, or as many as are left.
func (w *Walker) Unpack(base unsafe.Pointer, packed []byte) {
	from := Walker{leaf: &packedRow}
	w.Copy(base, &from, unsafe.Pointer(unsafe.SliceData(packed)), min(len(packed), w.left))
}

// Copy replaces the next n bytes of w's data at dst by the next of from's at src. Both must have as many.
func (w *Walker) Copy(dst unsafe.Pointer, from *Walker, src unsafe.Pointer, n int) {
	w.Reduce(element.Replace, element.Uint8, dst, from, src, n)
}

// Reduce is Copy that combines whole elements by op, which is not NoOp, with plain accesses.
func (w *Walker) Reduce(op element.Op, kind element.Kind, dst unsafe.Pointer, from *Walker, src unsafe.Pointer, n int) {
	if op != element.Replace && !Of(kind).dense {
		w.reduceApart(op, kind, dst, from, src, n)
		return
	}
	w.left, from.left = w.left-n, from.left-n
	if n = w.move(op, kind, dst, from, src, n); n > smallStage {
		w.moveByLargeStage(op, kind, dst, from, src, n)
	} else if n > 0 {
		var stage [smallStage]byte
		w.moveByStage(op, kind, dst, from, src, n, stage[:])
	}
}

// Go clears a buffer before use, so small transfers get a small one.
const smallStage = 256

//go:noinline
func (w *Walker) moveByLargeStage(op element.Op, kind element.Kind, dst unsafe.Pointer, from *Walker, src unsafe.Pointer, n int) {
	var stage [StageBytes]byte
	w.moveByStage(op, kind, dst, from, src, n, stage[:StageBytes/kind.Size()*kind.Size()])
}

// moveByStage goes on where move has stopped.
func (w *Walker) moveByStage(op element.Op, kind element.Kind, dst unsafe.Pointer, from *Walker, src unsafe.Pointer, n int, stage []byte) {
	packed, buffer := Walker{leaf: &packedRow}, unsafe.Pointer(&stage[0])
	for n > 0 {
		size := min(n, len(stage))
		packed.cut = 0
		packed.move(element.Replace, kind, buffer, from, src, size)
		packed.cut = 0
		w.move(op, kind, dst, &packed, buffer, size)
		n = w.move(op, kind, dst, from, src, n-size)
	}
}

// move is the loop that Plan describes. It stops where that would use a buffer, which
// is never between a packed one and a plan, and returns how many bytes are left.
func (w *Walker) move(op element.Op, kind element.Kind, dst unsafe.Pointer, from *Walker, src unsafe.Pointer, n int) int {
	var list kernel.List
	for to, copying := w, op == element.Replace; n > 0; {
		if to.index == to.leaf.Count {
			to.nextLeaf()
		}
		if from.index == from.leaf.Count {
			from.nextLeaf()
		}
		toOffset, toHead := to.head()
		fromOffset, fromHead := from.head()
		d, s := unsafe.Add(dst, toOffset), unsafe.Add(src, fromOffset)
		toRows, fromRows := to.leaf.Form == Strided, from.leaf.Form == Strided
		alike, short := toHead == fromHead && toHead < n && to.cut|from.cut == 0, min(n/4, ShortBlock)

		var size int
		switch {
		case alike && toRows && fromRows:
			count := min(to.blocksWithin(n), from.leaf.Count-from.index)
			element.ReduceRows(op, kind, d, to.leaf.Stride, s, from.leaf.Stride, toHead, count)
			to.index, from.index, size = to.index+count, from.index+count, count*toHead
		case alike && copying && to.leaf == from.leaf && to.index == from.index:
			size = to.takeList(&list, n)
			kernel.Mirror(unsafe.Add(dst, to.origin), unsafe.Add(src, from.origin), &list)
			from.index = to.index
		case fromHead < short && (toHead < short || !copying && !fromRows):
			return n
		case to.cut == 0 && toHead < min(fromHead, n):
			if toRows {
				count := to.blocksWithin(min(fromHead, n))
				element.ReduceRows(op, kind, d, to.leaf.Stride, s, toHead, toHead, count)
				to.index, size = to.index+count, count*toHead
			} else {
				size = to.takeList(&list, min(fromHead, n))
				element.ReduceList(op, kind, unsafe.Add(dst, to.origin), s, &list)
			}
			from.skip(size, fromHead)
		case from.cut == 0 && fromHead < min(toHead, n) && (fromRows || copying):
			if fromRows {
				count := from.blocksWithin(min(toHead, n))
				element.ReduceRows(op, kind, d, fromHead, s, from.leaf.Stride, fromHead, count)
				from.index, size = from.index+count, count*fromHead
			} else {
				size = from.takeList(&list, min(toHead, n))
				kernel.Gather(d, unsafe.Add(src, from.origin), &list)
			}
			to.skip(size, toHead)
		default:
			if size = min(toHead, fromHead, n); copying {
				arch.Copy(d, s, size)
			} else {
				element.Reduce(op, kind, d, s, size/kind.Size())
			}
			to.skip(size, toHead)
			from.skip(size, fromHead)
		}
		n -= size
	}
	return 0
}

// reduceApart is Reduce for elements that a hole divides between two blocks.
func (w *Walker) reduceApart(op element.Op, kind element.Kind, dst unsafe.Pointer, from *Walker, src unsafe.Pointer, n int) {
	var values, operands [StageBytes / 4]byte
	var reader Walker
	defer reader.Release()
	reader.join(w)
	for unit := kind.Size(); n > 0; {
		size := min(n, len(values)/unit*unit)
		reader.Pack(values[:size], dst)
		from.Pack(operands[:size], src)
		element.Reduce(op, kind, unsafe.Pointer(&values), unsafe.Pointer(&operands), size/unit)
		w.Unpack(dst, values[:size])
		n -= size
	}
}
