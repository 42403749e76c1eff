package element

import (
	"fmt"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/kernel"
)

// Zero marks the combinations that run in Go.
var reduceKernels, updateKernels = findKernels()

func findKernels() (reduce, update [kindCount][opCount]kernel.Func) {
	for k := range kindCount {
		for op := range opCount {
			if Allows(op, k) {
				reduce[k][op] = kernel.Find(reduceKernelName(op, k))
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
	switch entry := reduceKernels[k][op]; {
	case count <= 0 || op == NoOp:
	case entry != 0:
		entry.Run(dst, src, count*k.Size())
	case op == Replace:
		arch.Copy(dst, src, count*k.Size())
	default:
		reducePortable(op, k, dst, src, count)
	}
}

func panicUndefined(op Op, k Kind) {
	panic(fmt.Sprintf("element: %v is not defined on %v", op, k))
}

// CEntry returns the address of a C function
//
//	void f(void *dst, const void *src, size_t bytes)
//
// that does what Reduce does without entering the Go runtime, or 0 if there is
// none. For Replace it is the cached copy, whose ranges must not overlap;
// kernel.Find("stream") is the streaming one.
func CEntry(op Op, k Kind) uintptr {
	switch {
	case !Allows(op, k):
		return 0
	case op == Replace:
		return uintptr(kernel.Find("copy"))
	}
	return uintptr(reduceKernels[k][op])
}
