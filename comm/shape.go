package comm

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"sync"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/fault"
)

// A shape tells element types apart by their size, in the upper half, and a hash of their
// layout. Names do not count, since separately built programs each declare their own.
type shape uint64

func (s shape) String() string {
	return fmt.Sprintf("%d-byte elements (layout %08x)", uint32(s>>32), uint32(s))
}

var shapes sync.Map // by reflect.Type

// shapeOf refuses a type that has a pointer.
func shapeOf[T any]() (shape, error) {
	t := reflect.TypeFor[T]()
	if known, ok := shapes.Load(t); ok {
		return known.(shape), nil
	}
	if err := element.CheckPlain(t); err != nil {
		return 0, fault.New(ErrArgument, "%w", err)
	}
	layout := fnv.New32a()
	describe(layout, t)
	s := shape(t.Size())<<32 | shape(layout.Sum32())
	shapes.Store(t, s)
	return s, nil
}

func describe(w io.Writer, t reflect.Type) {
	switch t.Kind() {
	case reflect.Array:
		fmt.Fprintf(w, "[%d]", t.Len())
		describe(w, t.Elem())
	case reflect.Struct:
		fmt.Fprint(w, "{")
		for field := range t.Fields() {
			describe(w, field.Type)
		}
		fmt.Fprint(w, "}")
	default:
		fmt.Fprint(w, element.KindOfType(t), ";")
	}
}
