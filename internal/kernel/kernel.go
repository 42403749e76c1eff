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
//	copy, stream     void f(void *dst, const void *src, size_t bytes)
//	rows             void f(void *dst, const void *src, size_t bytes, size_t count, long dstStride, long srcStride)
//	scatter          void f(void *dst, const void *src, size_t bytes, size_t count, const long *offsets, const long *lengths)
//	gather, mirror   the same
//	OP/TYPE          as copy, setting dst[i] = dst[i] OP src[i]; "sum/float64"
//	rows OP/TYPE     as rows, likewise
//	scatter OP/TYPE  as scatter, likewise
//	atomic OP/TYPE   uint64_t f(void *p, uint64_t operand), returning the old value
//	cas/SIZE         uint64_t f(void *p, uint64_t expect, uint64_t next), likewise
//
// Rows moves count blocks of bytes each, which lie a stride apart. Scatter moves packed blocks to
// dst+offsets[i], gather packs those at src+offsets[i], and mirror has the offsets on both sides.
// Unless lengths is NULL, block i has lengths[i] bytes. Blocks go in order, and may be empty.
// No byte outside them is read or written, and no source may overlap a destination.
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

// Cutoff is the size below which memmove, which has no loop to set up, is as
// fast as the copy kernel.
const Cutoff = 512

// Run calls a dense copy or reduction on n bytes.
func (k Func) Run(dst, src unsafe.Pointer, n int) {
	for n > Chunk {
		k.step(dst, src, Chunk)
		dst, src, n = unsafe.Add(dst, Chunk), unsafe.Add(src, Chunk), n-Chunk
	}
	call(k, dst, src, n)
}

// Call is Run for at most a Chunk.
func (k Func) Call(dst, src unsafe.Pointer, n int) { call(k, dst, src, n) }

// step is a call whose stack check lets the scheduler in.
//
//go:noinline
func (k Func) step(dst, src unsafe.Pointer, n int) { call(k, dst, src, n) }

// LongBlock is the size from which a call of the dense kernel for each block costs nothing, and
// its unrolled loop gains.
const LongBlock = 4 << 10

// Takes reports whether k is a kernel for rows or lists that should get blocks of this size.
func (k Func) Takes(block int) bool { return k != 0 && uint(block) < LongBlock }

// weight is what a block counts towards a Chunk: however short, it may cost a cache line.
func weight(block int) int { return max(block, 64) }

// RunRows calls a rows kernel that Takes the blocks.
func (k Func) RunRows(dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, block, count int) {
	if count*weight(block) > Chunk {
		half := count / 2
		k.RunRows(dst, dstStride, src, srcStride, block, half)
		k.RunRows(unsafe.Add(dst, half*dstStride), dstStride, unsafe.Add(src, half*srcStride), srcStride, block, count-half)
	} else if count >= 0 {
		callRows(k, dst, src, block, count, dstStride, srcStride)
	}
}

// Exchange calls an atomic kernel. Values are zero-extended bit patterns.
func (k Func) Exchange(p unsafe.Pointer, a, b uint64) (old uint64) { return exchange(k, p, a, b) }
