package element

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/internal/kernel"
)

// Update sets *p = *p op operand as one sequentially consistent atomic, and
// returns the old value. Values are zero-extended bit patterns. The kind must
// be Atomic and allow op, and p must be aligned to its size.
func Update(op Op, k Kind, p unsafe.Pointer, operand uint64) (old uint64) {
	if op == Sum {
		switch k {
		case Int64, Uint64, Float64:
			return Add64(k, p, operand)
		case Int32, Uint32:
			return uint64(atomic.AddUint32((*uint32)(p), uint32(operand)) - uint32(operand))
		}
	}
	return update(op, k, p, operand)
}

// Add64 is the Update of a Sum of Int64, Uint64 or Float64, small enough to be inlined.
func Add64(k Kind, p unsafe.Pointer, operand uint64) (old uint64) {
	if k != Float64 {
		return atomic.AddUint64((*uint64)(p), operand) - operand
	}
	for {
		old = atomic.LoadUint64((*uint64)(p))
		if atomic.CompareAndSwapUint64((*uint64)(p), old, math.Float64bits(math.Float64frombits(old)+math.Float64frombits(operand))) {
			return old
		}
	}
}

func update(op Op, k Kind, p unsafe.Pointer, operand uint64) (old uint64) {
	if !Allows(op, k) || !k.Atomic() {
		panicUndefined(op, k)
	}
	size := k.Size()
	switch entry := updateKernels[k][op]; {
	case op == NoOp:
		return load(size, p)
	case op == Replace && size == 8:
		return atomic.SwapUint64((*uint64)(p), operand)
	case op == Replace && size == 4:
		return uint64(atomic.SwapUint32((*uint32)(p), uint32(operand)))
	case entry != 0:
		return entry.Exchange(p, operand, 0)
	}
	for old = load(size, p); ; {
		next := operand
		if op != Replace {
			// Both architectures are little-endian: an element is the start of its word.
			next = old
			reducePortable(op, k, unsafe.Pointer(&next), unsafe.Pointer(&operand), 1)
		}
		seen := CompareAndSwap(size, p, old, next)
		if seen == old {
			return old
		}
		old = seen
	}
}

func load(size int, p unsafe.Pointer) uint64 {
	switch size {
	case 8:
		return atomic.LoadUint64((*uint64)(p))
	case 4:
		return uint64(atomic.LoadUint32((*uint32)(p)))
	}
	return compareAndSwapNarrow(size, p, 0, 0) // sync/atomic has no narrower load
}

// CompareAndSwap stores next in the size bytes at p if they equal expect, and
// returns their old value. Its rules are those of Update.
func CompareAndSwap(size int, p unsafe.Pointer, expect, next uint64) (old uint64) {
	switch size {
	case 8:
		return CompareAndSwap64(p, expect, next)
	case 4:
		for !atomic.CompareAndSwapUint32((*uint32)(p), uint32(expect), uint32(next)) {
			if old := atomic.LoadUint32((*uint32)(p)); old != uint32(expect) {
				return uint64(old)
			}
		}
		return uint64(uint32(expect))
	}
	return compareAndSwapNarrow(size, p, expect, next)
}

// CompareAndSwap64 is CompareAndSwap of eight bytes, small enough to be inlined.
func CompareAndSwap64(p unsafe.Pointer, expect, next uint64) (old uint64) {
	// sync/atomic does not tell what a failed attempt saw. If a load then sees
	// the expected value after all, the operation has not failed yet.
	for !atomic.CompareAndSwapUint64((*uint64)(p), expect, next) {
		if old = atomic.LoadUint64((*uint64)(p)); old != expect {
			return old
		}
	}
	return expect
}

var narrowKernels = [...]kernel.Func{1: kernel.Find("cas/1"), 2: kernel.Find("cas/2")}

// Without assembly the swap covers the enclosing word. It succeeds only if the
// neighbours are unchanged, so it loses no store of theirs.
//
//go:nocheckptr
func compareAndSwapNarrow(size int, p unsafe.Pointer, expect, next uint64) uint64 {
	if entry := narrowKernels[size]; entry != 0 {
		return entry.Exchange(p, expect, next)
	}
	offset := int(uintptr(p) & 3)
	word := (*uint32)(unsafe.Add(p, -offset))
	shift, mask := 8*offset, uint32(1)<<(8*size)-1
	for {
		whole := atomic.LoadUint32(word)
		old := whole >> shift & mask
		if old != uint32(expect)&mask || atomic.CompareAndSwapUint32(word, whole, whole&^(mask<<shift)|uint32(next)&mask<<shift) {
			return uint64(old)
		}
	}
}
