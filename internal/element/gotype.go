package element

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
)

var scalarKinds = [reflect.UnsafePointer + 1]Kind{
	reflect.Bool: Bool,
	reflect.Int:  Int64, reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64,
	reflect.Uint: Uint64, reflect.Uint8: Uint8, reflect.Uint16: Uint16, reflect.Uint32: Uint32, reflect.Uint64: Uint64,
	reflect.Uintptr: Uint64, reflect.Float32: Float32, reflect.Float64: Float64,
	reflect.Complex64: Complex64, reflect.Complex128: Complex128,
}

// pairKinds is indexed by the kind of the value.
var pairKinds = [kindCount]Kind{Int16: Int16Int32, Int32: Int32Int32, Int64: Int64Int32, Float32: Float32Int32, Float64: Float64Int32}

// KindOfType returns the kind of a number, a bool or a datatype.Pair, and otherwise Mixed.
func KindOfType(t reflect.Type) Kind {
	if t.Kind() == reflect.Struct && t.NumField() == 2 {
		if value, index := t.Field(0), t.Field(1); value.Name == "Value" && index.Name == "Index" && index.Type.Kind() == reflect.Int32 {
			return pairKinds[scalarKinds[value.Type.Kind()]]
		}
	}
	return scalarKinds[t.Kind()]
}

// CheckPlain refuses a type that holds a pointer, and says where.
func CheckPlain(t reflect.Type) error {
	switch path, culprit := findPointer(t); {
	case culprit == nil:
		return nil
	case path == "":
		return fmt.Errorf("%v holds a pointer, which would mean nothing to another process", t)
	default:
		return fmt.Errorf("%v holds a pointer, which would mean nothing to another process: %s is of type %v", t, path, culprit)
	}
}

// findPointer returns the first part of t that is or hides a pointer, and the selectors that lead to it.
func findPointer(t reflect.Type) (path string, culprit reflect.Type) {
	switch {
	case t.Size() == 0, scalarKinds[t.Kind()] != Mixed: // "_ [0]func()" holds nothing
	case t.Kind() == reflect.Array:
		if path, culprit = findPointer(t.Elem()); culprit != nil {
			return "[0]" + path, culprit
		}
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if path, culprit = findPointer(field.Type); culprit != nil {
				return "." + field.Name + path, culprit
			}
		}
	default:
		return "", t
	}
	return "", nil
}

// Digest is equal for plain types whose fields have the same names, offsets and kinds, and is
// never zero. The names of types do not count, since separate programs each declare their own.
func Digest(t reflect.Type) uint64 {
	hash := fnv.New64a()
	describe(hash, t)
	return hash.Sum64() | 1
}

func describe(w io.Writer, t reflect.Type) {
	_, _ = fmt.Fprintf(w, "(%d %d", t.Size(), scalarKinds[t.Kind()])
	if t.Kind() == reflect.Array && t.Size() > 0 {
		describe(w, t.Elem())
	} else if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			_, _ = fmt.Fprintf(w, " %s %d", field.Name, field.Offset)
			describe(w, field.Type)
		}
	}
	_, _ = io.WriteString(w, ")")
}
