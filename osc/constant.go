package osc

import (
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// Go makes an untyped constant an int or a float64, whatever the window holds. FetchAndOp and
// CompareAndSwap cannot tell one from a variable, so they refuse those two types where they do not fit.

// doubts say whether some rank's elements do not fit an int, or a float64.
type doubts struct{ ofInt, ofFloat bool }

func (w *Window) findDoubts() (d doubts) {
	for rank := range w.Size() {
		held := w.engine.KindAt(rank)
		d.ofInt, d.ofFloat = d.ofInt || !fits(element.Int64, held), d.ofFloat || !fits(element.Float64, held)
	}
	return d
}

// fits reports whether an operand, which is an Int64 or a Float64, may be meant for such elements.
func fits(operand, held element.Kind) bool {
	switch {
	case held == element.Mixed, held == element.Uint8, element.Allows(MinLoc, held): // programs address their parts
		return true
	case operand == element.Int64:
		return held == element.Int64 || held == element.Uint64
	}
	return held == element.Float64 || held == element.Complex128
}

// checkOperand takes a nil pointer to the operand's type. It leaves an undefined op for the engine to report.
func (w *Window) checkOperand(pointer any, rank int, op Op) error {
	name, kind := "int", element.Int64
	switch pointer.(type) {
	case *int:
	case *float64:
		name, kind = "float64", element.Float64
	default:
		return nil
	}
	if held := w.engine.KindAt(rank); !fits(kind, held) && element.Allows(op, kind) {
		return rmaerr.New(ErrType, "the operand is of type %s, as an untyped constant would be, and rank %d holds %v; "+
			"convert it, or use a WindowOf; to mix types, make the window WithUnit", name, rank, held)
	}
	return nil
}
