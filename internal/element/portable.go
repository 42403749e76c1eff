package element

import (
	"math/bits"
	"unsafe"
)

// reducePortable is the reference for every kernel. The caller has checked
// that k allows op, and has dealt with Replace and NoOp.
func reducePortable(op Op, k Kind, dst, src unsafe.Pointer, count int) {
	switch k {
	case Int8:
		reduceIntegers[int8](op, dst, src, count)
	case Int16:
		reduceIntegers[int16](op, dst, src, count)
	case Int32:
		reduceIntegers[int32](op, dst, src, count)
	case Int64:
		reduceIntegers[int64](op, dst, src, count)
	case Uint8, Bool:
		reduceIntegers[uint8](op, dst, src, count)
	case Uint16:
		reduceIntegers[uint16](op, dst, src, count)
	case Uint32:
		reduceIntegers[uint32](op, dst, src, count)
	case Uint64:
		reduceIntegers[uint64](op, dst, src, count)
	case Float32:
		reduceReals[float32](op, dst, src, count)
	case Float64:
		reduceReals[float64](op, dst, src, count)
	case Complex64:
		reduceComplexes[float32](op, dst, src, count)
	case Complex128:
		reduceComplexes[float64](op, dst, src, count)
	case Int128:
		each(dst, src, count, func(a, b int128) int128 { return a.combine(op, b) })
	case Int16Int32:
		reducePairs[int16, int32](op, dst, src, count, rank)
	case Int32Int32:
		reducePairs[int32, int32](op, dst, src, count, rank)
	case Int64Int32:
		reducePairs[int64, int32](op, dst, src, count, rank)
	case Int64Int64:
		reducePairs[int64, int64](op, dst, src, count, rank)
	case Float32Int32:
		reducePairs[float32, int32](op, dst, src, count, rank)
	case Float64Int32:
		reducePairs[float64, int32](op, dst, src, count, rank)
	case Float32Float32:
		reducePairs[float32, float32](op, dst, src, count, rank)
	case Float64Float64:
		reducePairs[float64, float64](op, dst, src, count, rank)
	default:
		formatOf(k).reduce(op, k, dst, src, count)
	}
}

// each sets dst[i] = combine(dst[i], src[i]). Both architectures allow plain
// accesses at any alignment.
func each[T any](dst, src unsafe.Pointer, count int, combine func(a, b T) T) {
	operands := unsafe.Slice((*T)(src), count)
	elements := unsafe.Slice((*T)(dst), count)
	for i, b := range operands {
		elements[i] = combine(elements[i], b)
	}
}

func reduceReals[T integer | float](op Op, dst, src unsafe.Pointer, count int) {
	switch op {
	case Sum:
		each(dst, src, count, func(a, b T) T { return a + b })
	case Product:
		each(dst, src, count, func(a, b T) T { return a * b })
	case Min:
		each(dst, src, count, func(a, b T) T { return min(a, b) })
	case Max:
		each(dst, src, count, func(a, b T) T { return max(a, b) })
	}
}

func reduceIntegers[T integer](op Op, dst, src unsafe.Pointer, count int) {
	switch op {
	case LogicalAnd, LogicalOr, LogicalXor:
		each(dst, src, count, func(a, b T) T { return T(logical(op, a != 0, b != 0)) })
	case BitAnd, BitOr, BitXor:
		each(dst, src, count, func(a, b T) T { return bitwise(op, a, b) })
	default:
		reduceReals[T](op, dst, src, count)
	}
}

func logical(op Op, a, b bool) uint64 {
	if op == LogicalAnd && a && b || op == LogicalOr && (a || b) || op == LogicalXor && a != b {
		return 1
	}
	return 0
}

func bitwise[T integer](op Op, a, b T) T {
	switch op {
	case BitAnd:
		return a & b
	case BitOr:
		return a | b
	}
	return a ^ b
}

func reduceComplexes[T float](op Op, dst, src unsafe.Pointer, count int) {
	if op == Sum {
		reduceReals[T](Sum, dst, src, 2*count)
		return
	}
	each(dst, src, count, func(a, b [2]T) [2]T {
		//nolint:unconvert // They forbid fusing, which would make architectures differ.
		return [2]T{T(a[0]*b[0]) - T(a[1]*b[1]), T(a[0]*b[1]) + T(a[1]*b[0])}
	})
}

type int128 struct {
	low  uint64
	high int64
}

func (a int128) less(b int128) bool {
	return a.high < b.high || a.high == b.high && a.low < b.low
}

func (a int128) combine(op Op, b int128) int128 {
	switch op {
	case Sum:
		low, carry := bits.Add64(a.low, b.low, 0)
		return int128{low, a.high + b.high + int64(carry)}
	case Product:
		high, low := bits.Mul64(a.low, b.low)
		return int128{low, int64(high) + a.high*int64(b.low) + int64(a.low)*b.high}
	case Min, Max:
		if a.less(b) == (op == Min) {
			return a
		}
		return b
	case BitAnd, BitOr, BitXor:
		return int128{bitwise(op, a.low, b.low), bitwise(op, a.high, b.high)}
	}
	return int128{low: logical(op, a != int128{}, b != int128{})}
}

// A verdict says which of two values MinLoc or MaxLoc prefers.
type verdict int

const (
	keepElement verdict = iota
	takeOperand
	tie
)

// rank prefers a NaN to any number, as Min and Max do. Zeros tie whatever
// their signs, because MPI defines a tie by equality.
func rank[T integer | float](op Op, a, b T) verdict {
	switch {
	case a == b || a != a && b != b:
		return tie
	case b != b || op == MinLoc && b < a || op == MaxLoc && b > a:
		return takeOperand
	}
	return keepElement
}

// reducePairs keeps the better pair, and of two that tie the one with the lower index.
func reducePairs[V any, I integer | float](op Op, dst, src unsafe.Pointer, count int, rank func(op Op, a, b V) verdict) {
	valueSize := int(unsafe.Sizeof(*new(V)))
	size := valueSize + int(unsafe.Sizeof(I(0)))
	for at := 0; at < count*size; at += size {
		value, index := (*V)(unsafe.Add(dst, at)), (*I)(unsafe.Add(dst, at+valueSize))
		newValue, newIndex := *(*V)(unsafe.Add(src, at)), *(*I)(unsafe.Add(src, at+valueSize))
		if v := rank(op, *value, newValue); v == takeOperand || v == tie && newIndex < *index {
			*value, *index = newValue, newIndex
		}
	}
}
