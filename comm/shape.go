package comm

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// A shape tells element types apart by their size, in the upper half, and by their element.Digest.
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
		return 0, rmaerr.New(ErrArgument, "%w", err)
	}
	s := shape(t.Size())<<32 | shape(element.Digest(t)>>32)
	shapes.Store(t, s)
	return s, nil
}
