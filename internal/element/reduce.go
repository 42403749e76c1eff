package element

import (
	"fmt"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/kernel"
)

// shapes are the kernels of one operation on one kind. Zero marks those that run in Go.
type shapes struct{ dense, rows, scatter kernel.Func }

var reduceKernels, updateKernels = findKernels()

func findKernels() (reduce [kindCount][opCount]shapes, update [kindCount][opCount]kernel.Func) {
	for k := range kindCount {
		for op := range opCount {
			if Allows(op, k) {
				name := reduceKernelName(op, k)
				reduce[k][op] = shapes{kernel.Find(name), kernel.Find("rows " + name), kernel.Find("scatter " + name)}
				if k <= Uint64 {
					update[k][op] = kernel.Find("atomic " + kernelName(op, k))
				}
			}
		}
	}
	return reduce, update
}

func kernelName(op Op, k Kind) string {
	if Int8 <= k && k <= Int64 && op != Min && op != Max {
		k += Uint8 - Int8
	}
	return op.String() + "/" + k.String()
}

// reduceKernelName lets kinds that combine lane by lane borrow a kernel.
func reduceKernelName(op Op, k Kind) string {
	switch {
	case k == Bool, op == BitAnd, op == BitOr, op == BitXor:
		k = Uint8
	case op == Sum && k == Complex64:
		k = Float32
	case op == Sum && k == Complex128:
		k = Float64
	}
	return kernelName(op, k)
}

// Reduce sets dst[i] = dst[i] op src[i] for count elements at any alignment,
// with plain accesses. Except for Replace, the ranges are the same or disjoint.
// It panics unless Allows(op, k).
func Reduce(op Op, k Kind, dst, src unsafe.Pointer, count int) {
	if !Allows(op, k) {
		panicUndefined(op, k)
	}
	switch entry := reduceKernels[k][op].dense; {
	case count <= 0 || op == NoOp:
	case entry != 0:
		entry.Run(dst, src, count*k.Size())
	case op == Replace:
		arch.Copy(dst, src, count*k.Size())
	default:
		reducePortable(op, k, dst, src, count)
	}
}

// ReduceRows is Reduce for count blocks of block bytes, which lie as for arch.CopyStrided and hold
// whole elements. No source may overlap a destination.
func ReduceRows(op Op, k Kind, dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, block, count int) {
	if !Allows(op, k) {
		panicUndefined(op, k)
	}
	switch entry := reduceKernels[k][op].rows; {
	case entry.Takes(block):
		entry.RunRows(dst, dstStride, src, srcStride, block, count)
	case op == Replace:
		arch.CopyStrided(dst, dstStride, src, srcStride, block, count)
	case op != NoOp:
		elements := block / k.Size()
		for i := range count {
			Reduce(op, k, unsafe.Add(dst, i*dstStride), unsafe.Add(src, i*srcStride), elements)
		}
	}
}

// ReduceList is ReduceRows from packed blocks at src to the listed ones at dst.
func ReduceList(op Op, k Kind, dst, src unsafe.Pointer, l *kernel.List) {
	if !Allows(op, k) {
		panicUndefined(op, k)
	}
	switch entry := reduceKernels[k][op].scatter; {
	case entry.Takes(l.Block):
		entry.RunList(dst, src, l, kernel.Source)
	case op == Replace:
		kernel.Scatter(dst, src, l)
	case op != NoOp:
		l.Each(kernel.Source, func(to, from, bytes int) {
			Reduce(op, k, unsafe.Add(dst, to), unsafe.Add(src, from), bytes/k.Size())
		})
	}
}

func panicUndefined(op Op, k Kind) {
	panic(fmt.Sprintf("element: %v is not defined on %v", op, k))
}

// CEntries returns the addresses of the C functions that do what Reduce, ReduceRows and ReduceList
// do, as kernel.Func describes them. Each is 0 if there is none. For Replace they are the cached copies.
func CEntries(op Op, k Kind) (dense, rows, scatter uintptr) {
	if !Allows(op, k) {
		return 0, 0, 0
	}
	s := reduceKernels[k][op]
	if op == Replace {
		s = copyKernels
	}
	return uintptr(s.dense), uintptr(s.rows), uintptr(s.scatter)
}

var copyKernels = shapes{kernel.Find("copy"), kernel.Find("rows"), kernel.Find("scatter")}
