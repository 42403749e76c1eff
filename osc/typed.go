package osc

import (
	"reflect"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/window"
)

// A WindowOf is a window whose elements are of type T on every rank. Its operations take
// only T, and count in elements. Epochs, flushes, notifications and clean-up are those of
// the embedded [Window], which also serves operations with layouts.
//
// T is any type that has a size and holds no pointer: so no string, slice, map, interface,
// channel or function either. The ranks' types must agree in the names, order and types of
// their fields. If not, making the window fails on all ranks with [ErrType].
//
// Atomic operations need a T that is a number, a bool or a [datatype.Pair], and otherwise
// fail with [ErrOp]. For a part of a struct or array, see [FieldOf].
type WindowOf[T any] struct {
	*Window
	whole Field[T]
	local []T
}

// CreateOf makes a window over memory that the program already has. See [Create] for how others reach it.
func CreateOf[T any](c Comm, data []T, options ...Option) (*WindowOf[T], error) {
	return openOf[T](c, window.Config{Flavor: window.Create, Base: baseOf(data)}, len(data), options)
}

// AllocateOf makes a window over count zeroed elements, which start on a cache line.
func AllocateOf[T any](c Comm, count int, options ...Option) (*WindowOf[T], error) {
	return openOf[T](c, window.Config{Flavor: window.Allocate}, count, options)
}

// AllocateSharedOf is [AllocateOf] for ranks on one node, to whose memory [WindowOf.SharedQuery]
// never fails. Each rank's elements follow those of the rank before, unless all ranks pass [Noncontiguous].
func AllocateSharedOf[T any](c Comm, count int, options ...Option) (*WindowOf[T], error) {
	return openOf[T](c, window.Config{Flavor: window.Shared}, count, options)
}

func openOf[T any](c Comm, config window.Config, count int, options []Option) (*WindowOf[T], error) {
	t := reflect.TypeFor[T]()
	config.Unit, config.Kind = sizeOf[T](), kindOf[T]()
	config.Size, config.Invalid = bytesFor[T](count)
	whole, err := newPart(t, 0, sizeOf[T]())
	if err != nil {
		config.Invalid = err
	} else {
		config.Type = t
	}
	w, err := open(c, config, options)
	if err != nil {
		return nil, err
	}
	whole.engine = w.engine
	return &WindowOf[T]{w, Field[T]{whole}, unsafe.Slice((*T)(w.engine.Base), count)}, nil
}

// Local returns this rank's elements, or nil once the window has been freed. Unless they
// are the program's own, as with [CreateOf], the slice must not be used after that.
func (w *WindowOf[T]) Local() []T {
	if w.engine.Live() != nil {
		return nil
	}
	return w.local
}

// SharedQuery returns a rank's elements, for plain loads and stores. See [SharedQuery].
func (w *WindowOf[T]) SharedQuery(rank int) ([]T, error) {
	return elements[T](w.engine.SharedQuery(rank))
}

// Put copies data to a rank's elements, from index on.
func (w *WindowOf[T]) Put(data []T, rank, index int) error {
	return w.whole.engine.Copy(unsafe.Pointer(unsafe.SliceData(data)), len(data)*int(unsafe.Sizeof(data[0])), rank, index, transfer.Put)
}

// Get fills data from a rank's elements, by the next flush or the end of the epoch.
func (w *WindowOf[T]) Get(data []T, rank, index int) error {
	return w.whole.engine.Copy(unsafe.Pointer(unsafe.SliceData(data)), len(data)*int(unsafe.Sizeof(data[0])), rank, index, transfer.Get)
}

// Accumulate sets each of a rank's elements, from index on, to itself op the element of data.
func (w *WindowOf[T]) Accumulate(data []T, rank, index int, op Op) error {
	return w.whole.Accumulate(data, rank, index, op)
}

// GetAccumulate is [WindowOf.Accumulate] that also fills result with the old values, by the
// next flush or the end of the epoch. With [NoOp], data may be nil.
func (w *WindowOf[T]) GetAccumulate(data, result []T, rank, index int, op Op) error {
	return w.whole.GetAccumulate(data, result, rank, index, op)
}

// FetchAndOp accumulates one element, and returns its old value. It needs no flush.
func (w *WindowOf[T]) FetchAndOp(operand T, rank, index int, op Op) (old T, err error) {
	old, err = w.whole.FetchAndOp(operand, rank, index, op)
	return
}

// CompareAndSwap replaces one integer or bool by next if it equals expect, and returns its
// old value either way. It needs no flush.
func (w *WindowOf[T]) CompareAndSwap(expect, next T, rank, index int) (old T, err error) {
	old, err = w.whole.CompareAndSwap(expect, next, rank, index)
	return
}

// PutNotify is [WindowOf.Put] and then [Window.Notify].
func (w *WindowOf[T]) PutNotify(data []T, rank, index, counter int) error {
	if err := w.engine.CheckNotify(rank, counter); err != nil {
		return err
	}
	if err := w.Put(data, rank, index); err != nil {
		return err
	}
	return w.Notify(rank, counter)
}

// AccumulateNotify is [WindowOf.Accumulate] and then [Window.Notify].
func (w *WindowOf[T]) AccumulateNotify(data []T, rank, index int, op Op, counter int) error {
	if err := w.engine.CheckNotify(rank, counter); err != nil {
		return err
	}
	if err := w.Accumulate(data, rank, index, op); err != nil {
		return err
	}
	return w.Notify(rank, counter)
}

func checkElement(t reflect.Type) error {
	if err := element.CheckPlain(t); err != nil {
		return rmaerr.New(ErrType, "%w", err)
	}
	if t.Size() == 0 {
		return rmaerr.New(ErrType, "%v has no size", t)
	}
	return nil
}
