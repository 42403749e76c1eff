//go:build !noasm

package kernel

import "unsafe"

// call passes its arguments to k in the registers where C would put them.
//
//go:noescape
func call(k Func, dst, src unsafe.Pointer, n, dstStride, srcStride int)

//go:noescape
func exchange(k Func, p unsafe.Pointer, a, b uint64) uint64
