// Package atomics combines numbers in shared memory, by type and operation.
//
// FetchAndOp and CompareAndSwap are sequentially consistent hardware atomics,
// between goroutines and between processes. They are not atomic against Reduce,
// nor against a window's accumulate operations, which may take a lock instead:
// use one or the other on an element at a time.
package atomics

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

var (
	// ErrOp reports an operation that the element type does not allow.
	// It and osc.ErrOp match each other, by [errors.Is].
	ErrOp = rmaerr.NewErrOp("atomics: operation not defined")
	// ErrOperands reports slices that differ in length or partly overlap.
	ErrOperands = errors.New("atomics: unsuitable operands")
)

// Integer is the set of integer types.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Real is the set of types that hardware can update atomically.
type Real interface{ Integer | ~float32 | ~float64 }

// Number is the set of types that Reduce combines.
type Number interface {
	Real | ~complex64 | ~complex128
}

// FetchAndOp atomically sets *p to *p op operand, and returns the old value.
func FetchAndOp[T Real](op Op, p *T, operand T) (old T, err error) {
	kind := element.KindOf[T]()
	if !element.Allows(op, kind) {
		return 0, undefined(op, kind)
	}
	var bits uint64
	*(*T)(unsafe.Pointer(&bits)) = operand
	bits = element.Update(op, kind, unsafe.Pointer(p), bits)
	return *(*T)(unsafe.Pointer(&bits)), nil
}

// CompareAndSwap atomically stores next if *p equals expect, and returns the old value.
func CompareAndSwap[T Integer](p *T, expect, next T) (old T) {
	size := int(unsafe.Sizeof(old))
	mask := ^uint64(0) >> (64 - 8*size)
	return T(element.CompareAndSwap(size, unsafe.Pointer(p), uint64(expect)&mask, uint64(next)&mask))
}

// Reduce sets dst[i] to dst[i] op src[i] with the processor's vector
// instructions. It is not atomic. The slices have the same length, and are
// either the same or disjoint.
func Reduce[T Number](op Op, dst, src []T) error {
	kind := element.KindOf[T]()
	to, from := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
	apart := min(uintptr(to)-uintptr(from), uintptr(from)-uintptr(to))
	switch {
	case !element.Allows(op, kind):
		return undefined(op, kind)
	case len(dst) != len(src):
		return fmt.Errorf("%w: dst has %d elements and src has %d", ErrOperands, len(dst), len(src))
	case apart != 0 && apart < uintptr(len(dst)*kind.Size()):
		return fmt.Errorf("%w: dst and src overlap, %d bytes apart", ErrOperands, apart)
	}
	element.Reduce(op, kind, to, from, len(dst))
	return nil
}

func undefined(op Op, kind element.Kind) error {
	return fmt.Errorf("%w: %v on %v", ErrOp, op, kind)
}
