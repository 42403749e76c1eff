package element

import "strconv"

// Op is a way to combine an element with an operand.
type Op uint8

// The operations of MPI's accumulate calls.
const (
	Sum Op = iota
	Product
	Min
	Max
	LogicalAnd
	LogicalOr
	LogicalXor
	BitAnd
	BitOr
	BitXor
	MinLoc
	MaxLoc
	Replace
	NoOp

	opCount
)

var opNames = [opCount]string{
	"sum", "product", "min", "max", "logical and", "logical or", "logical xor",
	"bit and", "bit or", "bit xor", "minloc", "maxloc", "replace", "no-op",
}

func (op Op) String() string {
	if op >= opCount {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return opNames[op]
}

// The groups of MPI 4.1, section 6.9.2, as sets of operations.
const (
	anyOps     = 1<<Replace | 1<<NoOp
	complexOps = anyOps | 1<<Sum | 1<<Product
	floatOps   = complexOps | 1<<Min | 1<<Max
	boolOps    = anyOps | 1<<LogicalAnd | 1<<LogicalOr | 1<<LogicalXor
	integerOps = floatOps | boolOps | 1<<BitAnd | 1<<BitOr | 1<<BitXor
	pairOps    = anyOps | 1<<MinLoc | 1<<MaxLoc
)

var allowed = [256]uint16{
	Int8: integerOps, Int16: integerOps, Int32: integerOps, Int64: integerOps, Int128: integerOps,
	Uint8: integerOps, Uint16: integerOps, Uint32: integerOps, Uint64: integerOps,
	Float32: floatOps, Float64: floatOps, Float128: floatOps, LongDouble: floatOps,
	Complex64: complexOps, Complex128: complexOps, Complex256: complexOps, ComplexLongDouble: complexOps,
	Bool:       boolOps,
	Int16Int32: pairOps, Int32Int32: pairOps, Int64Int32: pairOps, Float32Int32: pairOps, Float64Int32: pairOps,
	LongDoubleInt32: pairOps, Float32Float32: pairOps, Float64Float64: pairOps, Int64Int64: pairOps,
}

// Allows reports whether op is defined on k. It accepts any two bytes.
func Allows(op Op, k Kind) bool { return allowed[k]>>op&1 != 0 }
