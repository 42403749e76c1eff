package datatype

import (
	"reflect"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
)

// An Element is a type that a window can hold: a number, a bool or a [Pair], or
// a type defined as one. None holds a pointer, which would mean nothing to
// another process.
type Element interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128 | ~bool |
		pair[int] | pair[int16] | pair[int32] | pair[int64] | pair[float32] | pair[float64]
}

// A Pair is a value and the place it came from, for the MinLoc and MaxLoc
// operations. It is laid out like MPI's pair types, such as MPI_DOUBLE_INT.
type Pair[V int | int16 | int32 | int64 | float32 | float64] struct {
	Value V
	Index int32
}

// pair admits Pair[V] and the types defined as it.
type pair[V any] interface {
	~struct {
		Value V
		Index int32
	}
}

// The predefined types. [Of] gives these and the pairs.
var (
	Bool       = Of[bool]()
	Byte       = Of[byte]()
	Int        = Of[int]()
	Int8       = Of[int8]()
	Int16      = Of[int16]()
	Int32      = Of[int32]()
	Int64      = Of[int64]()
	Uint       = Of[uint]()
	Uint8      = Of[uint8]()
	Uint16     = Of[uint16]()
	Uint32     = Of[uint32]()
	Uint64     = Of[uint64]()
	Float32    = Of[float32]()
	Float64    = Of[float64]()
	Complex64  = Of[complex64]()
	Complex128 = Of[complex128]()
)

// Of returns the predefined type of T, whose extent is T's size in memory.
// It does not allocate.
func Of[T Element]() *Type {
	t := reflect.TypeFor[T]()
	if kind := t.Kind(); kind != reflect.Struct {
		return scalars[kind]
	}
	switch any((*T)(nil)).(type) { // several times faster than Field
	case *Pair[int]:
		return pairs[reflect.Int]
	case *Pair[int16]:
		return pairs[reflect.Int16]
	case *Pair[int32]:
		return pairs[reflect.Int32]
	case *Pair[int64]:
		return pairs[reflect.Int64]
	case *Pair[float32]:
		return pairs[reflect.Float32]
	case *Pair[float64]:
		return pairs[reflect.Float64]
	}
	return pairs[t.Field(0).Type.Kind()]
}

func predefined(k element.Kind) *Type { return (*Type)(layout.Of(k)) }

var scalars = [...]*Type{
	reflect.Bool:       predefined(element.Bool),
	reflect.Int:        predefined(element.Int64),
	reflect.Int8:       predefined(element.Int8),
	reflect.Int16:      predefined(element.Int16),
	reflect.Int32:      predefined(element.Int32),
	reflect.Int64:      predefined(element.Int64),
	reflect.Uint:       predefined(element.Uint64),
	reflect.Uint8:      predefined(element.Uint8),
	reflect.Uint16:     predefined(element.Uint16),
	reflect.Uint32:     predefined(element.Uint32),
	reflect.Uint64:     predefined(element.Uint64),
	reflect.Uintptr:    predefined(element.Uint64),
	reflect.Float32:    predefined(element.Float32),
	reflect.Float64:    predefined(element.Float64),
	reflect.Complex64:  predefined(element.Complex64),
	reflect.Complex128: predefined(element.Complex128),
}

// pairs is indexed by the kind of the value.
var pairs = [...]*Type{
	reflect.Int:     predefined(element.Int64Int32),
	reflect.Int16:   predefined(element.Int16Int32),
	reflect.Int32:   predefined(element.Int32Int32),
	reflect.Int64:   predefined(element.Int64Int32),
	reflect.Float32: predefined(element.Float32Int32),
	reflect.Float64: predefined(element.Float64Int32),
}
