package element

import (
	"sync/atomic"
	"unsafe"
)

// Update atomically sets *p = *p op operand and returns the old value.
func Update(op Op, k Kind, p unsafe.Pointer, operand uint64) (old uint64) {
	for {
		next := old
		Reduce(op, k, unsafe.Pointer(&next), unsafe.Pointer(&operand), 1)
		seen := CompareAndSwap(k.Size(), p, old, next)
		if seen == old {
			return old
		}
		old = seen
	}
}

// CompareAndSwap atomically stores next if *p is expect, and returns the old value.
func CompareAndSwap(size int, p unsafe.Pointer, expect, next uint64) (old uint64) {
	word := (*uint64)(unsafe.Add(p, -int(uintptr(p)&7)))
	shift, mask := uintptr(p)&7*8, uint64(1)<<(8*size)-1
	for {
		whole := atomic.LoadUint64(word)
		if old = whole >> shift & mask; old != expect || atomic.CompareAndSwapUint64(word, whole, whole&^(mask<<shift)|next&mask<<shift) {
			return old
		}
	}
}
