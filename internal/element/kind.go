// Package element defines the kinds of element that windows hold and the
// operations that combine them, plainly over a vector or atomically one at a
// time.
//
// Every implementation of an operation gives the same result. Integers wrap.
// Floats round to nearest, ties to even, after each step, with no fused
// multiply-add. Min and Max are IEEE 754's minimum and maximum: a NaN wins and
// -0 is below +0, so the order in which origins arrive does not matter. Only
// the sign and payload of a resulting NaN are unspecified.
package element

import (
	"strconv"
	"unsafe"
)

// Kind is the machine type of an element.
type Kind uint8

// The kinds. A pair is a value followed by its index, with no padding.
const (
	Mixed Kind = iota // no single kind
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	Bool
	Int128
	Float128   // IEEE 754 binary128
	LongDouble // the platform's C type: x87 extended on amd64, binary128 on arm64
	Complex256
	ComplexLongDouble
	Int16Int32
	Int32Int32
	Int64Int32
	Float32Int32
	Float64Int32
	LongDoubleInt32
	Float32Float32
	Float64Float64
	Int64Int64

	kindCount
)

var kindNames = [kindCount]string{
	"mixed", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
	"float32", "float64", "complex64", "complex128", "bool",
	"int128", "float128", "long double", "complex256", "complex long double",
	"(int16, int32)", "(int32, int32)", "(int64, int32)", "(float32, int32)", "(float64, int32)",
	"(long double, int32)", "(float32, float32)", "(float64, float64)", "(int64, int64)",
}

// Tables have 256 entries so that any Kind indexes them without a check.
var sizes = [256]uint8{
	Int8: 1, Int16: 2, Int32: 4, Int64: 8, Uint8: 1, Uint16: 2, Uint32: 4, Uint64: 8,
	Float32: 4, Float64: 8, Complex64: 8, Complex128: 16, Bool: 1,
	Int128: 16, Float128: 16, LongDouble: 16, Complex256: 32, ComplexLongDouble: 32,
	Int16Int32: 6, Int32Int32: 8, Int64Int32: 12, Float32Int32: 8, Float64Int32: 12,
	LongDoubleInt32: 20, Float32Float32: 8, Float64Float64: 16, Int64Int64: 16,
}

// Size returns the bytes in one element: 0 for Mixed and for unknown kinds.
func (k Kind) Size() int { return int(sizes[k]) }

// Atomic reports whether Update works on a naturally aligned element.
func (k Kind) Atomic() bool {
	const atomicSizes uint64 = 1<<1 | 1<<2 | 1<<4 | 1<<8
	return atomicSizes>>(sizes[k]&63)&1 != 0
}

func (k Kind) String() string {
	if k >= kindCount {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kindNames[k]
}

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

type float interface{ ~float32 | ~float64 }

// Number is the set of Go types that have a Kind.
type Number interface {
	integer | float | ~complex64 | ~complex128
}

// KindOf returns the kind of T. It tells types apart by their arithmetic,
// which, unlike a type switch, covers named types and folds to a constant.
func KindOf[T Number]() Kind {
	one := T(1)
	size := Kind(unsafe.Sizeof(one))
	switch {
	case size != Kind(unsafe.Alignof(one)):
		return Complex64 + size/16
	case one/2 != 0:
		return Float32 + size/8
	case -one/2 == 0:
		return Int8 + size/2 - size/8
	}
	return Uint8 + size/2 - size/8
}
