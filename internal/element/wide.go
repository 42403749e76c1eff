package element

import (
	"encoding/binary"
	"math/big"
	"runtime"
	"unsafe"
)

// Go has no floats of 16 bytes, so math/big computes each result exactly and
// it is rounded once. These are the only reductions that allocate.

// wide is the bytes of such a float, low word first.
type wide [2]uint64

// A format is binary128 or x87 extended, named by its precision. Both have a
// sign and a 15-bit exponent. x87 stores the leading bit of its significand,
// and ends in six bytes of padding, which are ignored.
type format int

const (
	binary128 format = 113
	extended  format = 64

	bias        = 16383
	topExponent = 0x7fff
	signBit     = 0x8000
	// exactBits holds the sum of the largest and the smallest number.
	exactBits = 2 * (bias + int(binary128))
)

func formatOf(k Kind) format {
	if runtime.GOARCH == "amd64" && k != Float128 && k != Complex256 {
		return extended
	}
	return binary128
}

// unit is the exponent of the smallest subnormal number.
func (f format) unit() int { return 2 - bias - int(f) }

// decode returns nil for a NaN.
func (f format) decode(w wide) *big.Float {
	head, high, low := uint16(w[1]>>48), w[1]&(1<<48-1), w[0]
	exponent := int(head & topExponent)
	fraction := high | low
	if f == extended {
		head, high, fraction = uint16(w[1]), 0, low<<1
		exponent = int(head & topExponent)
		if exponent != 0 && low>>63 == 0 {
			return nil // the processor rejects these encodings
		}
	} else if exponent != 0 {
		high |= 1 << 48
	}
	if exponent == topExponent {
		if fraction != 0 {
			return nil
		}
		return new(big.Float).SetInf(head&signBit != 0)
	}
	x := new(big.Float).SetInt(new(big.Int).SetBits([]big.Word{big.Word(low), big.Word(high)}))
	x.SetMantExp(x, f.unit()+max(exponent, 1)-1)
	if head&signBit != 0 {
		x.Neg(x)
	}
	return x
}

// encode rounds to nearest, ties to even.
func (f format) encode(x *big.Float) wide {
	precision := int(f)
	significand, exponent := new(big.Int), topExponent
	if x != nil && !x.IsInf() {
		significand, exponent = f.round(x)
	}
	if exponent >= topExponent {
		exponent = topExponent
		significand.Lsh(big.NewInt(1), uint(precision-1))
	}
	if x == nil {
		significand.SetBit(significand, precision-2, 1)
	} else if x.Signbit() {
		exponent |= signBit
	}
	bytes := significand.FillBytes(make([]byte, 16))
	high, low := binary.BigEndian.Uint64(bytes), binary.BigEndian.Uint64(bytes[8:])
	if f == extended {
		return wide{low, uint64(exponent)}
	}
	return wide{low, uint64(exponent)<<48 | high&(1<<48-1)}
}

// round returns the significand and the biased exponent of a finite |x|.
func (f format) round(x *big.Float) (*big.Int, int) {
	precision := int(f)
	unit := max(x.MantExp(nil)-precision, f.unit())
	scaled := new(big.Float).SetMantExp(x, -unit)
	// Under one more leading bit, subnormal and normal numbers alike round to a whole unit.
	lead := new(big.Float).SetMantExp(big.NewFloat(1), precision)
	rounded := new(big.Float).SetPrec(uint(precision+1)).Add(scaled.Abs(scaled), lead)
	significand, _ := rounded.Sub(rounded, lead).Int(nil)
	switch length := significand.BitLen(); {
	case length < precision:
		return significand, 0
	case length > precision:
		significand.Rsh(significand, 1)
		unit++
	}
	return significand, unit - f.unit() + 1
}

func (f format) add(a, b wide) wide {
	x, y := f.decode(a), f.decode(b)
	if x == nil || y == nil || x.IsInf() && y.IsInf() && x.Sign() != y.Sign() {
		return f.encode(nil)
	}
	return f.encode(new(big.Float).SetPrec(uint(exactBits)).Add(x, y))
}

func (f format) multiply(a, b wide) wide {
	x, y := f.decode(a), f.decode(b)
	if x == nil || y == nil || x.IsInf() && y.Sign() == 0 || x.Sign() == 0 && y.IsInf() {
		return f.encode(nil)
	}
	return f.encode(new(big.Float).SetPrec(uint(2*f)).Mul(x, y))
}

func (f format) negate(w wide) wide {
	if f == extended {
		return wide{w[0], w[1] ^ signBit}
	}
	return wide{w[0], w[1] ^ signBit<<48}
}

func (f format) rank(op Op, a, b wide) verdict {
	switch x, y := f.decode(a), f.decode(b); {
	case x == nil && y == nil:
		return tie
	case x == nil:
		return keepElement
	case y == nil:
		return takeOperand
	default:
		return rank(op, x.Cmp(y), 0)
	}
}

// extreme is Min for MinLoc and Max for MaxLoc.
func (f format) extreme(op Op, a, b wide) wide {
	v := f.rank(op, a, b)
	if y := f.decode(b); v == takeOperand || v == tie && y != nil && y.Signbit() == (op == MinLoc) {
		return b
	}
	return a
}

func (f format) reduce(op Op, k Kind, dst, src unsafe.Pointer, count int) {
	switch {
	case k == LongDoubleInt32:
		reducePairs[wide, int32](op, dst, src, count, f.rank)
	case op == Sum:
		each(dst, src, count*k.Size()/16, f.add)
	case op == Min:
		each(dst, src, count, func(a, b wide) wide { return f.extreme(MinLoc, a, b) })
	case op == Max:
		each(dst, src, count, func(a, b wide) wide { return f.extreme(MaxLoc, a, b) })
	case k.Size() == 16:
		each(dst, src, count, f.multiply)
	default:
		each(dst, src, count, func(a, b [2]wide) [2]wide {
			return [2]wide{
				f.add(f.multiply(a[0], b[0]), f.negate(f.multiply(a[1], b[1]))),
				f.add(f.multiply(a[0], b[1]), f.multiply(a[1], b[0])),
			}
		})
	}
}
