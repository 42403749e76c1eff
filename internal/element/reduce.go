package element

import (
	"unsafe"

	"github.com/shmrma/shmrma/arch"
)

// Reduce sets dst[i] = dst[i] op src[i] for count elements at any alignment.
func Reduce(op Op, k Kind, dst, src unsafe.Pointer, count int) {
	switch op {
	case Replace:
		arch.Copy(dst, src, count*k.Size())
	case NoOp:
	default:
		reducePortable(op, k, dst, src, count)
	}
}
