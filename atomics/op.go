package atomics

import "github.com/shmrma/shmrma/internal/element"

// Op is a way to combine an element with an operand: one of the constants from [Sum] to [NoOp].
// Packages osc and comm take the same values. It prints as its name, such as "bit or":
//
//	type Op uint8
//
//	func (Op) String() string
type Op = element.Op

// The operations of MPI's accumulate calls, and the elements that they apply to.
const (
	Sum     Op = element.Sum     // all numbers; integers wrap
	Product Op = element.Product // all numbers; integers wrap

	Min Op = element.Min // integers and floats, as Go's min: a NaN wins, and -0 is below +0
	Max Op = element.Max // integers and floats, as Go's max

	LogicalAnd Op = element.LogicalAnd // integers and booleans; zero is false, and the result is 0 or 1
	LogicalOr  Op = element.LogicalOr  // as LogicalAnd
	LogicalXor Op = element.LogicalXor // as LogicalAnd

	BitAnd Op = element.BitAnd // integers
	BitOr  Op = element.BitOr  // integers
	BitXor Op = element.BitXor // integers

	MinLoc Op = element.MinLoc // the value and index pairs of package datatype; a tie keeps the lower index
	MaxLoc Op = element.MaxLoc // as MinLoc

	Replace Op = element.Replace // any element: stores the operand
	NoOp    Op = element.NoOp    // any element: changes nothing, so a fetch is an atomic read
)
