package osc

import (
	"reflect"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/window"
)

// A Field is the same part, of type F, of every element of a window. Its operations are
// those of a [WindowOf], and leave the rest of each element alone. An index counts the
// window's elements, and a slice stands for the field in consecutive ones.
type Field[F any] struct{ part }

// FieldOf returns the field to which selector points. That may be nested, or in an array:
//
//	hits, err := osc.FieldOf(win, func(e *Entry) *int64 { return &e.Stats.Hits[2] })
//
// It is local, and calls selector once, on a zero element. A result outside that element
// is an [ErrArgument]. Keep the Field: making one allocates, and using it does not.
func FieldOf[T, F any](w *WindowOf[T], selector func(*T) *F) (*Field[F], error) {
	if w == nil || selector == nil {
		return nil, rmaerr.New(ErrArgument, "a field needs a window and a selector")
	}
	sample, t := new(T), reflect.TypeFor[F]()
	field := selector(sample)
	skip := uintptr(unsafe.Pointer(field)) - uintptr(unsafe.Pointer(sample))
	p, err := newPart(t, int(skip), sizeOf[T]())
	if err != nil {
		return nil, err
	}
	if size := unsafe.Sizeof(*sample); skip >= size || t.Size() > size-skip {
		return nil, rmaerr.New(ErrArgument, "the selector's *%v does not point into the %v that it was given", t, reflect.TypeFor[T]())
	}
	p.engine = w.engine
	return &Field[F]{p}, nil
}

// part is a Field without its type parameter. What is generic is compiled in the user's
// package, so it only chooses among the engine's calls.
type part struct {
	engine window.Caller
	skip   int          // bytes from the start of an element
	kind   element.Kind // Mixed if there is no arithmetic

	scalar, dense bool          // a number or bool; one that is the whole element
	integer       bool          // or bool
	adds          bool          // the engine has WordOps for its sum
	add, fetchAdd window.WordOp // those

	near, far *layout.Type // one value in a slice, and in the window
	goType    reflect.Type
}

func newPart(t reflect.Type, skip, stride int) (p part, err error) {
	if err := checkElement(t); err != nil {
		return p, err
	}
	p = part{skip: skip, kind: element.KindOfType(t), goType: t}
	p.scalar = p.kind != element.Mixed && t.Kind() != reflect.Struct
	p.dense = p.scalar && int(t.Size()) == stride
	p.integer = element.Allows(LogicalAnd, p.kind)
	switch p.kind {
	case element.Int64, element.Uint64:
		p.adds, p.add, p.fetchAdd = true, window.AddInteger, window.FetchAddInteger
	case element.Float64:
		p.adds, p.add, p.fetchAdd = true, window.AddFloat, window.FetchAddFloat
	}
	if p.kind != element.Mixed {
		p.near = layout.Of(p.kind)
	} else if p.near, err = layout.Contiguous(int(t.Size()), layout.Of(element.Uint8)); err != nil {
		return p, err
	}
	if p.far = p.near; int(t.Size()) != stride {
		p.far, err = layout.Resized(0, stride, p.near)
	}
	return p, err
}

// Put is [WindowOf.Put] for the field.
func (f *Field[F]) Put(data []F, rank, index int) error {
	return f.copy(transfer.Put, unsafe.Pointer(unsafe.SliceData(data)), len(data), int(unsafe.Sizeof(data[0])), rank, index)
}

// Get is [WindowOf.Get] for the field.
func (f *Field[F]) Get(data []F, rank, index int) error {
	return f.copy(transfer.Get, unsafe.Pointer(unsafe.SliceData(data)), len(data), int(unsafe.Sizeof(data[0])), rank, index)
}

// Accumulate is [WindowOf.Accumulate] for the field.
func (f *Field[F]) Accumulate(data []F, rank, index int, op Op) (err error) {
	switch size := unsafe.Sizeof(data[0]); {
	case size == 8 && len(data) == 1 && op == Sum && f.adds:
		_, err = f.engine.UpdateWord(f.add, bitsOf(data[0]), 0, rank, index, f.skip)
	case size <= 8 && len(data) == 1 && f.scalar:
		_, err = f.engine.Update(transfer.Action{Mode: transfer.Accumulate, Op: op, Kind: f.kind}, bitsOf(data[0]), 0, rank, index, f.skip)
	case f.dense:
		err = f.engine.Accumulate(op, f.kind, baseOf(data), len(data), rank, index)
	default:
		err = f.do(transfer.Accumulate, op, f.buffer(baseOf(data), len(data)), window.Buffer{}, len(data), rank, index)
	}
	return err
}

// GetAccumulate is [WindowOf.GetAccumulate] for the field.
func (f *Field[F]) GetAccumulate(data, result []F, rank, index int, op Op) error {
	count := len(data)
	if op == NoOp {
		count = len(result)
	}
	return f.do(transfer.Fetch, op, f.buffer(baseOf(data), len(data)), f.buffer(baseOf(result), len(result)), count, rank, index)
}

// FetchAndOp is [WindowOf.FetchAndOp] for the field.
func (f *Field[F]) FetchAndOp(operand F, rank, index int, op Op) (old F, err error) {
	var bits uint64
	switch size := unsafe.Sizeof(operand); {
	case size == 8 && op == Sum && f.adds:
		bits, err = f.engine.UpdateWord(f.fetchAdd, bitsOf(operand), 0, rank, index, f.skip)
	case size <= 8 && f.scalar:
		bits, err = f.engine.Update(transfer.Action{Mode: transfer.Fetch, Op: op, Kind: f.kind}, bitsOf(operand), 0, rank, index, f.skip)
	default:
		return f.fetchWide(operand, rank, index, op)
	}
	return *(*F)(unsafe.Pointer(&bits)), err
}

// fetchWide is apart so that the usual operand, whose address is not taken, stays in a register.
func (f *Field[F]) fetchWide(operand F, rank, index int, op Op) (old F, err error) {
	if f.kind == element.Mixed {
		return old, f.noArithmetic(op)
	}
	err = f.engine.Single(transfer.Action{Mode: transfer.Fetch, Op: op, Kind: f.kind}, unsafe.Pointer(&operand), nil, unsafe.Pointer(&old), rank, index, f.skip)
	return old, err
}

// CompareAndSwap is [WindowOf.CompareAndSwap] for the field.
func (f *Field[F]) CompareAndSwap(expect, next F, rank, index int) (old F, err error) {
	var bits uint64
	switch size := unsafe.Sizeof(next); {
	case size > 8 || !f.integer:
		return old, f.notComparable()
	case size == 8:
		bits, err = f.engine.UpdateWord(window.SwapIfEqual, bitsOf(next), bitsOf(expect), rank, index, f.skip)
	default:
		bits, err = f.engine.Update(transfer.Action{Mode: transfer.Compare, Op: Replace, Kind: f.kind}, bitsOf(next), bitsOf(expect), rank, index, f.skip)
	}
	return *(*F)(unsafe.Pointer(&bits)), err
}

func (p *part) copy(mode transfer.Mode, data unsafe.Pointer, count, size, rank, index int) error {
	switch {
	case count == 1 && p.engine.CopyField(data, size, rank, index, p.skip, mode):
		return nil
	case mode == transfer.Get:
		return p.do(mode, 0, window.Buffer{}, p.buffer(data, count), count, rank, index)
	}
	return p.do(mode, 0, p.buffer(data, count), window.Buffer{}, count, rank, index)
}

func (p *part) buffer(base unsafe.Pointer, count int) window.Buffer {
	return window.Buffer{Base: base, Count: count, Type: p.near}
}

func (p *part) do(mode transfer.Mode, op Op, origin, result window.Buffer, count, rank, index int) error {
	if mode >= transfer.Accumulate && p.kind == element.Mixed {
		return p.noArithmetic(op)
	}
	o := window.Operation{Mode: mode, Op: op, Origin: origin, Result: result, Skip: p.skip}
	o.Target = window.Place{Rank: rank, Disp: index, Count: count, Type: p.far}
	_, err := p.engine.Do(&o)
	return err
}

func (p *part) noArithmetic(op Op) error {
	return rmaerr.New(ErrOp, "%v is not defined on %v, which is no number, bool or pair; select one with FieldOf", op, p.goType)
}

func (p *part) notComparable() error {
	return rmaerr.New(ErrOp, "compare and swap is not defined on %v, which is no integer or bool", p.goType)
}
