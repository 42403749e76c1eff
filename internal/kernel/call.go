//go:build !noasm

package kernel

import "unsafe"

// These pass their arguments to k in the registers where C would put them.

//go:noescape
func call(k Func, dst, src unsafe.Pointer, bytes int)

//go:noescape
func callRows(k Func, dst, src unsafe.Pointer, bytes, count, dstStride, srcStride int)

//go:noescape
func callList(k Func, dst, src unsafe.Pointer, bytes, count int, offsets, lengths *int)

//go:noescape
func exchange(k Func, p unsafe.Pointer, a, b uint64) uint64
