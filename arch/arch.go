package arch

import (
	"strings"
	"unsafe"
)

// A Kernel is the address of a leaf function in the platform's C calling
// convention. It uses no stack and no part of the Go runtime, so C may call it
// too. Zero means that there is none. Kernels have names:
//
//	copy, stream    void f(void *dst, const void *src, size_t bytes), no overlap
//	OP/TYPE         the same, setting dst[i] = dst[i] OP src[i]; "sum/float64"
//	strided/BLOCK   void f(void *dst, const void *src, size_t count, long dstStride, long srcStride)
//	atomic OP/TYPE  uint64_t f(void *p, uint64_t operand), returning the old value
//	cas/SIZE        uint64_t f(void *p, uint64_t expect, uint64_t next), likewise
//
// Where the sign makes no difference, TYPE is unsigned.
type Kernel uintptr

// A Set is the kernels that need one extension of the instruction set.
type Set struct {
	Name    string
	Usable  bool // on this processor
	Kernels map[string]uintptr
}

var available = Sets()

// Find returns the best usable kernel of that name, or zero.
func Find(name string) Kernel {
	for _, set := range available {
		if entry := set.Kernels[name]; set.Usable && entry != 0 {
			return Kernel(entry)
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

// chunk bounds the bytes of one call, because assembly cannot be preempted and
// would hold up the garbage collector. It is a multiple of every element size
// that has a kernel.
const chunk = 512 << 10

// Run calls a copy or reduction kernel on n bytes.
func (k Kernel) Run(dst, src unsafe.Pointer, n int) {
	for n > chunk {
		k.step(dst, src, chunk, 0, 0)
		dst, src, n = unsafe.Add(dst, chunk), unsafe.Add(src, chunk), n-chunk
	}
	call(k, dst, src, n, 0, 0)
}

// step is a call whose stack check lets the scheduler in.
//
//go:noinline
func (k Kernel) step(dst, src unsafe.Pointer, n, dstStride, srcStride int) {
	call(k, dst, src, n, dstStride, srcStride)
}

// Exchange calls an atomic kernel. Values are zero-extended bit patterns.
func (k Kernel) Exchange(p unsafe.Pointer, a, b uint64) (old uint64) { return exchange(k, p, a, b) }
