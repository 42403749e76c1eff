package osc

import (
	"context"
	"unsafe"

	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/window"
)

// A Buffer is the local side of an operation: a slice, and the layout of the data in
// it. An operation whose layout reaches outside the slice fails.
type Buffer struct {
	slice       unsafe.Pointer
	bytes, unit int // of the slice, and of one element
	index       int
	count       int
	layout      *datatype.Type
}

// Slice is all of data.
func Slice[T datatype.Element](data []T) (b Buffer) {
	b.slice, b.bytes, b.unit, b.count, b.layout = baseOf(data), bytesOf(data), sizeOf[T](), len(data), datatype.Of[T]()
	return b
}

// Typed is count instances of a layout, which starts at data[0].
func Typed[T datatype.Element](data []T, count int, layout *datatype.Type) Buffer {
	return Buffer{slice: baseOf(data), bytes: bytesOf(data), unit: sizeOf[T](), count: count, layout: layout}
}

// From starts the layout at an index of the slice. Unlike reslicing, it leaves the
// elements before it within reach of negative offsets.
func (b Buffer) From(index int) Buffer {
	b.index = index
	return b
}

// describe stores field by field: a copy of a struct that has just been written stalls the processor.
func (b *Buffer) describe(e *window.Buffer) {
	e.Base, e.Count, e.Type, e.Limited = b.slice, b.count, engineType(b.layout), true
	// From outside the slice, nothing is within reach.
	if skip := b.index * b.unit; uint(b.index) < uint(b.bytes) && skip < b.bytes {
		e.Base, e.Floor, e.Ceiling = unsafe.Add(b.slice, skip), -skip, b.bytes-skip
	}
}

// A Target is the remote side of an operation.
type Target struct{ place window.Place }

// At is count instances of a layout, which starts at displacement disp of a rank's memory.
//
// The layouts of the two sides may differ. They must hold the same kind of element,
// except that a put or get may have bytes or a mixed struct on either side. The
// receiving side may have room for more than is sent.
func At(rank, disp, count int, layout *datatype.Type) Target {
	return Target{window.Place{Rank: rank, Disp: disp, Count: count, Type: engineType(layout)}}
}

func engineType(t *datatype.Type) *layout.Type { return (*layout.Type)(t) }

// Put is [Put] with layouts.
func (w *Window) Put(data Buffer, to Target) error {
	return errorOf(w.transfer(transfer.Put, 0, &data, to))
}

// Get is [Get] with layouts.
func (w *Window) Get(into Buffer, from Target) error {
	return errorOf(w.transfer(transfer.Get, 0, &into, from))
}

// Accumulate is [Accumulate] with layouts.
func (w *Window) Accumulate(data Buffer, to Target, op Op) error {
	return errorOf(w.transfer(transfer.Accumulate, op, &data, to))
}

// GetAccumulate is [GetAccumulate] with layouts. With [NoOp], data may be the zero Buffer.
func (w *Window) GetAccumulate(data, result Buffer, at Target, op Op) error {
	return errorOf(w.start(transfer.Fetch, op, &data, &result, at))
}

func errorOf(_ Request, err error) error { return err }

// Rput is [Window.Put] with a request.
func (w *Window) Rput(data Buffer, to Target) (Request, error) {
	return w.transfer(transfer.Put, 0, &data, to)
}

// Rget is [Window.Get] with a request.
func (w *Window) Rget(into Buffer, from Target) (Request, error) {
	return w.transfer(transfer.Get, 0, &into, from)
}

// Raccumulate is [Window.Accumulate] with a request.
func (w *Window) Raccumulate(data Buffer, to Target, op Op) (Request, error) {
	return w.transfer(transfer.Accumulate, op, &data, to)
}

// RgetAccumulate is [Window.GetAccumulate] with a request.
func (w *Window) RgetAccumulate(data, result Buffer, at Target, op Op) (Request, error) {
	return w.start(transfer.Fetch, op, &data, &result, at)
}

// transfer starts an operation that has one buffer.
func (w *Window) transfer(mode transfer.Mode, op Op, b *Buffer, at Target) (Request, error) {
	var near window.Buffer
	b.describe(&near)
	if done, err := w.engine.Transfer(mode, op, &near, at.place); done {
		return Request{}, err
	}
	if mode == transfer.Get {
		return w.start(mode, op, nil, b, at)
	}
	return w.start(mode, op, b, nil, at)
}

func (w *Window) start(mode transfer.Mode, op Op, origin, result *Buffer, at Target) (Request, error) {
	var o window.Operation
	o.Mode, o.Op, o.Target = mode, op, at.place
	if origin != nil {
		origin.describe(&o.Origin)
	}
	if result != nil {
		result.describe(&o.Result)
	}
	request, err := w.engine.Do(&o)
	return Request{request}, err
}

// A Request completes when its operation has at the caller: its result has arrived,
// and its buffers may be reused. Completion at the target takes a flush. A Request may
// be copied or dropped, and the zero Request is complete.
type Request struct{ engine window.Request }

// Wait returns once the request is complete. If ctx ends first, it returns the cause,
// and the operation goes on.
func (r Request) Wait(ctx context.Context) error { return r.engine.Wait(ctx) }

// Test reports whether the request is complete.
func (r Request) Test() (bool, error) { return r.engine.Test() }
