package osc

import (
	"unsafe"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/window"
)

// An Op combines an element of the target with an operand: [Sum] and the constants that follow it.
// [atomics.Op] says which elements each takes.
type Op = atomics.Op

// The operations. Package [atomics] says which elements each applies to.
const (
	Sum        = atomics.Sum
	Product    = atomics.Product
	Min        = atomics.Min
	Max        = atomics.Max
	LogicalAnd = atomics.LogicalAnd
	LogicalOr  = atomics.LogicalOr
	LogicalXor = atomics.LogicalXor
	BitAnd     = atomics.BitAnd
	BitOr      = atomics.BitOr
	BitXor     = atomics.BitXor
	MinLoc     = atomics.MinLoc
	MaxLoc     = atomics.MaxLoc
	Replace    = atomics.Replace
	NoOp       = atomics.NoOp
)

// A Number is any integer, float or complex type. Bools and pairs are accumulated by [Window.Accumulate].
type Number = atomics.Number

// An Integer is what [CompareAndSwap] works on.
type Integer = atomics.Integer

// Put copies data into a rank's memory, from displacement disp on.
func Put[T datatype.Element](w *Window, data []T, rank, disp int) error {
	return w.engine.Copy(unsafe.Pointer(unsafe.SliceData(data)), len(data)*int(unsafe.Sizeof(data[0])), rank, disp, transfer.Put)
}

// Get fills data from a rank's memory, by the next flush or the end of the epoch.
func Get[T datatype.Element](w *Window, data []T, rank, disp int) error {
	return w.engine.Copy(unsafe.Pointer(unsafe.SliceData(data)), len(data)*int(unsafe.Sizeof(data[0])), rank, disp, transfer.Get)
}

// Accumulate sets each element at the target to itself op the element of data.
func Accumulate[T Number](w *Window, data []T, rank, disp int, op Op) (err error) {
	switch kind := element.KindOf[T](); {
	case len(data) != 1 || unsafe.Sizeof(data[0]) > 8:
		return w.engine.Accumulate(op, kind, baseOf(data), len(data), rank, disp)
	case op == Sum && kind == element.Float64:
		_, err = w.engine.UpdateWord(window.AddFloat, bitsOf(data[0]), 0, rank, disp, 0)
	case op == Sum && (kind == element.Int64 || kind == element.Uint64):
		_, err = w.engine.UpdateWord(window.AddInteger, bitsOf(data[0]), 0, rank, disp, 0)
	default:
		_, err = w.engine.Update(transfer.Action{Mode: transfer.Accumulate, Op: op, Kind: kind}, bitsOf(data[0]), 0, rank, disp, 0)
	}
	return err
}

// GetAccumulate is [Accumulate] that also fills result with the old values, by the
// next flush or the end of the epoch. With [NoOp], data may be nil.
func GetAccumulate[T Number](w *Window, data, result []T, rank, disp int, op Op) error {
	count := len(data)
	if op == NoOp {
		count = len(result)
	}
	return w.GetAccumulate(Slice(data), Slice(result), At(rank, disp, count, datatype.Of[T]()), op)
}

// FetchAndOp accumulates one element, and returns its old value. It needs no flush.
//
// An untyped constant makes T int or float64, whatever the window holds. So those two types are
// an [ErrType] on numbers of another sort or size, unless they are bytes or the target passed [WithUnit].
func FetchAndOp[T Number](w *Window, operand T, rank, disp int, op Op) (old T, err error) {
	kind := element.KindOf[T]()
	if kind == element.Int64 && w.doubts.ofInt || kind == element.Float64 && w.doubts.ofFloat {
		if err := w.checkOperand((*T)(nil), rank, op); err != nil {
			return old, err
		}
	}
	var bits uint64
	switch {
	case unsafe.Sizeof(operand) > 8:
		err = w.engine.Single(transfer.Action{Mode: transfer.Fetch, Op: op, Kind: kind}, unsafe.Pointer(&operand), nil, unsafe.Pointer(&old), rank, disp, 0)
		return old, err
	case op == Sum && kind == element.Float64:
		bits, err = w.engine.UpdateWord(window.FetchAddFloat, bitsOf(operand), 0, rank, disp, 0)
	case op == Sum && (kind == element.Int64 || kind == element.Uint64):
		bits, err = w.engine.UpdateWord(window.FetchAddInteger, bitsOf(operand), 0, rank, disp, 0)
	default:
		bits, err = w.engine.Update(transfer.Action{Mode: transfer.Fetch, Op: op, Kind: kind}, bitsOf(operand), 0, rank, disp, 0)
	}
	return *(*T)(unsafe.Pointer(&bits)), err
}

// CompareAndSwap replaces one element by next if it equals expect, and returns its old
// value either way. It needs no flush. It refuses an int where [FetchAndOp] does.
func CompareAndSwap[T Integer](w *Window, expect, next T, rank, disp int) (old T, err error) {
	if unsafe.Sizeof(next) == 8 && w.doubts.ofInt {
		if err := w.checkOperand((*T)(nil), rank, Replace); err != nil {
			return old, err
		}
	}
	var bits uint64
	if unsafe.Sizeof(next) == 8 {
		bits, err = w.engine.UpdateWord(window.SwapIfEqual, uint64(next), uint64(expect), rank, disp, 0)
	} else {
		bits, err = w.engine.Update(transfer.Action{Mode: transfer.Compare, Op: Replace, Kind: element.KindOf[T]()}, bitsOf(next), bitsOf(expect), rank, disp, 0)
	}
	return T(bits), err
}

// bitsOf zero-extends a value of at most eight bytes. Both architectures are little-endian.
func bitsOf[T any](value T) (bits uint64) {
	*(*T)(unsafe.Pointer(&bits)) = value
	return bits
}
