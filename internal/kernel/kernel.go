// Package kernel chooses among the generated kernels of arch/amd64 and arch/arm64, and calls them.
package kernel

import (
	"strings"
	"unsafe"
)

// A Func is the address of a leaf function in the platform's C calling
// convention. It uses no stack and no part of the Go runtime, so C may call it
// too. Zero means that there is none. Kernels have names:
//
//	copy, stream    void f(void *dst, const void *src, size_t bytes), no overlap
//	OP/TYPE         the same, setting dst[i] = dst[i] OP src[i]; "sum/float64"
//	strided/BLOCK   void f(void *dst, const void *src, size_t count, long dstStride, long srcStride)
//	masked          void f(void *dst, const void *src, size_t bytes, uint64_t mask), at least 64 bytes and
//	                no overlap, copying byte i if bit i%64 of mask is set
//	atomic OP/TYPE  uint64_t f(void *p, uint64_t operand), returning the old value
//	cas/SIZE        uint64_t f(void *p, uint64_t expect, uint64_t next), likewise
//
// Where the sign makes no difference, TYPE is unsigned.
type Func uintptr

// A Set is the kernels that need one extension of the instruction set.
type Set struct {
	Name    string
	Usable  bool // on this processor
	Kernels map[string]uintptr
}

var available = Sets()

// Find returns the best usable kernel of that name, or zero.
func Find(name string) Func {
	for _, set := range available {
		if entry := set.Kernels[name]; set.Usable && entry != 0 {
			return Func(entry)
		}
	}
	return 0
}

// Name names the sets in use, such as "avx2+amd64", or is "portable".
func Name() string {
	var names []string
	for _, set := range available {
		if set.Usable {
			names = append(names, set.Name)
		}
	}
	if names == nil {
		return "portable"
	}
	return strings.Join(names, "+")
}

// Chunk bounds the bytes of one call, because assembly cannot be preempted and
// would hold up the garbage collector. It is a multiple of every element size
// that has a kernel.
const Chunk = 512 << 10

// Run calls a copy or reduction kernel on n bytes.
func (k Func) Run(dst, src unsafe.Pointer, n int) {
	for n > Chunk {
		k.step(dst, src, Chunk, 0, 0)
		dst, src, n = unsafe.Add(dst, Chunk), unsafe.Add(src, Chunk), n-Chunk
	}
	call(k, dst, src, n, 0, 0)
}

// Call is Run for at most a Chunk, and takes a masked kernel's mask.
func (k Func) Call(dst, src unsafe.Pointer, n int, mask uint64) { call(k, dst, src, n, int(mask), 0) }

// RunStrided calls a strided kernel on count blocks.
func (k Func) RunStrided(dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, count int) {
	const blocks = Chunk / 64 // each may cost a cache line
	for i := 0; i < count; i += blocks {
		k.step(unsafe.Add(dst, i*dstStride), unsafe.Add(src, i*srcStride), min(blocks, count-i), dstStride, srcStride)
	}
}

// step is a call whose stack check lets the scheduler in.
//
//go:noinline
func (k Func) step(dst, src unsafe.Pointer, n, dstStride, srcStride int) {
	call(k, dst, src, n, dstStride, srcStride)
}

// Exchange calls an atomic kernel. Values are zero-extended bit patterns.
func (k Func) Exchange(p unsafe.Pointer, a, b uint64) (old uint64) { return exchange(k, p, a, b) }
