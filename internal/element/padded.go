package element

import "unsafe"

// ReducePadded is Reduce for elements as Go and C lay them out, where a pair has padding.
// It panics for Replace and NoOp too.
func ReducePadded(op Op, k Kind, dst, src unsafe.Pointer, count int) {
	if !Allows(op, k) || op == Replace || op == NoOp {
		panicUndefined(op, k)
	}
	switch k {
	case Int16Int32:
		reducePaddedPairs[int16](op, dst, src, count)
	case Int64Int32:
		reducePaddedPairs[int64](op, dst, src, count)
	case Float64Int32:
		reducePaddedPairs[float64](op, dst, src, count)
	default:
		Reduce(op, k, dst, src, count)
	}
}

type paddedPair[V any] struct {
	value V
	index int32
}

func reducePaddedPairs[V integer | float](op Op, dst, src unsafe.Pointer, count int) {
	each(dst, src, count, func(a, b paddedPair[V]) paddedPair[V] {
		if v := rank(op, a.value, b.value); v == takeOperand || v == tie && b.index < a.index {
			return b
		}
		return a
	})
}
