package window

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/transfer"
)

// Buffer is Count instances of Type at Base, in this process.
type Buffer struct {
	Base  unsafe.Pointer
	Count int
	Type  *layout.Type

	// If Limited, the data must lie within the offsets [Floor, Ceiling).
	Limited        bool
	Floor, Ceiling int
}

// Place is Count instances of Type at a displacement in a rank's part of the window.
type Place struct {
	Rank, Disp, Count int
	Type              *layout.Type
}

// Operation is any one-sided transfer. Origin is read, unless the mode is Get or the
// Op is NoOp. Result is written, in the modes Get and Fetch. Compare goes through Single.
type Operation struct {
	Mode           transfer.Mode
	Op             element.Op
	Origin, Result Buffer
	Target         Place
	Skip           int // bytes from the displacement to the target's layout

	blocking bool
}

// Do checks an operation and starts it. Origin may be reused on return.
func (w *Window) Do(o *Operation) (Request, error) {
	if w.Hosted { // MPI forbids a call beside MPI_Win_free
		return w.do(o)
	}
	if !w.pin() {
		return Request{}, w.errFreed()
	}
	defer w.unpin()
	request, err := w.do(o)
	if err != nil {
		err = w.explain(err)
	}
	return request, err
}

func (w *Window) do(o *Operation) (Request, error) {
	t, err := w.accessible(o.Target.Rank)
	if t == nil {
		return Request{}, err
	}
	x := transfer.Transfer{Action: transfer.Action{Mode: o.Mode, Op: o.Op}, Blocking: o.blocking}
	if err := o.measure(&x, !w.Hosted); err != nil || x.Target.Size == 0 {
		return Request{}, err
	}
	if err := w.place(t, &o.Target, o.Skip, &x.Target); err != nil {
		return Request{}, err
	}
	if x.Mode == transfer.Fetch {
		return t.fetch(&x)
	}
	if x.Size == 0 {
		return Request{}, nil
	}
	return t.start(&x)
}

func (t *Target) start(x *transfer.Transfer) (Request, error) {
	call, err := t.Do(x)
	return Request{t, call}, err
}

// operandCopies hold the copies of operands that their results would overwrite.
var operandCopies = sync.Pool{New: func() any { return new([]byte) }}

func (t *Target) fetch(x *transfer.Transfer) (Request, error) {
	if x.Operand.Size > 0 && x.Operand.Overlaps(&x.Result) {
		space := operandCopies.Get().(*[]byte)
		defer operandCopies.Put(space)
		*space = slices.Grow(*space, x.Operand.Size)
		x.Operand = x.Operand.Packed((*space)[:x.Operand.Size])
	}
	if x.Size < x.Target.Size {
		// A short operand updates only the first elements, but all are fetched.
		whole := *x
		whole.Op, whole.Operand, whole.Size = element.NoOp, transfer.Buffer{}, x.Target.Size
		if request, err := t.start(&whole); err != nil || x.Size == 0 {
			return request, err
		}
	}
	return t.start(x)
}

// measure fills in all of x but the target's address. A receiver may be larger than its sender.
func (o *Operation) measure(x *transfer.Transfer, strict bool) (err error) {
	target := &x.Target
	target.Count, target.Type = o.Target.Count, o.Target.Type
	if target.Shape, err = target.Type.Measure(target.Count); err != nil {
		return rmaerr.New(rmaerr.ErrType, "target: %w", err)
	}
	x.Kind, x.Size = o.kindOf(target.Type, strict), target.Size
	atomic := o.Mode >= transfer.Accumulate
	if atomic && target.Size > 0 && o.Mode != transfer.Compare && !element.Allows(o.Op, x.Kind) {
		if x.Kind == element.Mixed {
			return rmaerr.New(rmaerr.ErrType, "target: an accumulate needs elements of one kind")
		}
		return rmaerr.New(rmaerr.ErrOp, "%v is not defined on %v", o.Op, x.Kind)
	}
	if o.Mode != transfer.Get && (!atomic || o.Op != element.NoOp) {
		if err := o.measureBuffer("origin", &o.Origin, &x.Operand, x, strict); err != nil {
			return err
		}
		if o.Mode != transfer.Compare {
			x.Size = x.Operand.Size
		}
		if x.Size > target.Size {
			return rmaerr.New(rmaerr.ErrType, "the origin has %d bytes of data, and the target takes %d", x.Size, target.Size)
		}
	}
	if o.Mode != transfer.Put && o.Mode != transfer.Accumulate {
		if err := o.measureBuffer("result", &o.Result, &x.Result, x, strict); err != nil {
			return err
		}
		if target.Size > x.Result.Size {
			return rmaerr.New(rmaerr.ErrType, "the target has %d bytes of data, and the result takes %d", target.Size, x.Result.Size)
		}
	}
	return nil
}

// kindOf lets an MPI program replace and fetch mixed structs, as bytes.
func (o *Operation) kindOf(t *layout.Type, strict bool) element.Kind {
	if t.Kind() == element.Mixed && !strict && (o.Op == element.Replace || o.Op == element.NoOp) {
		return element.Uint8
	}
	return t.Kind()
}

func (o *Operation) measureBuffer(role string, b *Buffer, into *transfer.Buffer, x *transfer.Transfer, strict bool) (err error) {
	into.Base, into.Count, into.Type = b.Base, b.Count, b.Type
	if into.Shape, err = b.Type.Measure(b.Count); err != nil {
		return rmaerr.New(rmaerr.ErrType, "%s: %w", role, err)
	}
	if into.Size == 0 {
		return nil
	}
	if b.Limited && (into.Low < b.Floor || into.High > b.Ceiling) {
		return rmaerr.New(rmaerr.ErrArgument, "%s: the layout covers the bytes [%d, %d) of a slice of %d",
			role, into.Low-b.Floor, into.High-b.Floor, b.Ceiling-b.Floor)
	}
	kind := o.kindOf(b.Type, strict)
	if kind != x.Kind && x.Target.Size > 0 && (o.Mode >= transfer.Accumulate || strict && typed(kind) && typed(x.Kind)) {
		return rmaerr.New(rmaerr.ErrType, "the %s holds %v, and the target %v", role, kind, x.Kind)
	}
	return nil
}

// typed reports whether a put or get must find the same kind on the other side.
func typed(k element.Kind) bool { return k != element.Mixed && k != element.Uint8 }

// place sets the target's address. Whether a dynamic window holds it is for the route to say.
func (w *Window) place(t *Target, p *Place, skip int, data *transfer.Data) error {
	carry, offset := bits.Mul64(uint64(p.Disp), t.Unit)
	offset, over := bits.Add64(offset, uint64(skip), 0)
	low, span := offset+uint64(data.Low), uint64(data.High-data.Low)
	wraps := carry|over != 0 || (low < offset) != (data.Low < 0) || low+span < low
	switch {
	case w.Dynamic && wraps:
		return rmaerr.New(rmaerr.ErrRange, "%d bytes at address %#x%+d of rank %d", span, p.Disp, data.Low, p.Rank)
	case !w.Dynamic && (wraps || p.Disp < 0 || low+span > t.Size):
		return rmaerr.New(rmaerr.ErrRange, "%d bytes at displacement %d (in units of %d bytes, %+d by the layout), and rank %d has %d bytes",
			span, p.Disp, t.Unit, skip+data.Low, p.Rank, t.Size)
	}
	data.Base = uintptr(t.Address + offset)
	return nil
}

// singles hold the buffers of Single, which keeps its callers' values on their stacks.
var singles = sync.Pool{New: func() any { return new(single) }}

type single struct {
	operand [2 * largestElement]byte
	result  [largestElement]byte
}

const largestElement = 32

// Single runs an atomic action on one element, and stores the old value unless the
// mode is Accumulate. Only Compare reads expect, and NoOp reads no operand.
func (w *Window) Single(a transfer.Action, operand, expect, old unsafe.Pointer, rank, disp, skip int) error {
	kind := layout.Of(a.Kind)
	if kind == nil {
		return rmaerr.New(rmaerr.ErrType, "an atomic operation needs a predefined type")
	}
	s := singles.Get().(*single)
	defer singles.Put(s)
	_, size := kind.TrueBounds()
	o := Operation{Mode: a.Mode, Op: a.Op, Target: Place{rank, disp, 1, kind}, Skip: skip, blocking: a.Mode != transfer.Accumulate}
	o.Origin = Buffer{Base: unsafe.Pointer(&s.operand), Count: 1, Type: kind}
	o.Result = Buffer{Base: unsafe.Pointer(&s.result), Count: 1, Type: kind}
	if a.Mode == transfer.Compare {
		o.Op, o.Origin.Count = element.Replace, 2
		copy(s.operand[kind.Extent():], unsafe.Slice((*byte)(expect), size))
	}
	if o.Op != element.NoOp {
		copy(s.operand[:], unsafe.Slice((*byte)(operand), size))
	}
	clear(s.result[:])
	request, err := w.Do(&o)
	if err == nil {
		err = request.await()
	}
	if err == nil && o.blocking && rank != ProcNull {
		copy(unsafe.Slice((*byte)(old), size), s.result[:])
	}
	return err
}
