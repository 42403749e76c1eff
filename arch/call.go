//go:build !noasm

package arch

import "unsafe"

// call passes its arguments to k in the registers where C would put them.
//
//go:noescape
func call(k Kernel, dst, src unsafe.Pointer, n, dstStride, srcStride int)

//go:noescape
func exchange(k Kernel, p unsafe.Pointer, a, b uint64) uint64

func pause()
