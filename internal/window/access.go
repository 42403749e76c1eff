package window

import (
	"math/bits"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/route"
)

// These calls serve dense data on a mapped target by themselves. They pass all else,
// errors included, to Do.

// locate returns the local address and the owner's of size bytes, or a nil Target.
func (w *Window) locate(rank, disp, size int) (t *Target, local uintptr, address uint64) {
	if t = w.within(rank, Accessible); t == nil {
		return nil, 0, 0
	}
	var ok bool
	if w.Dynamic {
		address = uint64(disp)
		local, ok = t.View.Dynamic(address, uint64(size))
	} else if carry, offset := bits.Mul64(uint64(disp), t.Unit); carry == 0 {
		address = t.Address + offset
		local, ok = t.View.Static(offset, uint64(size))
	}
	if !ok {
		return nil, 0, 0
	}
	return t, local, address
}

// Put copies size bytes to a target.
func (w *Window) Put(data unsafe.Pointer, size, rank, disp int) error {
	t, local, _ := w.locate(rank, disp, size)
	switch {
	case t == nil:
		return w.doDense(route.Action{Mode: route.Put, Kind: element.Uint8}, data, size, rank, disp)
	case size == 8:
		*(*[8]byte)(route.Pointer(local)) = *(*[8]byte)(data)
	default:
		arch.Copy(route.Pointer(local), data, size)
	}
	return nil
}

// Get copies size bytes from a target.
func (w *Window) Get(data unsafe.Pointer, size, rank, disp int) error {
	t, local, _ := w.locate(rank, disp, size)
	switch {
	case t == nil:
		return w.doDense(route.Action{Mode: route.Get, Kind: element.Uint8}, data, size, rank, disp)
	case size == 8:
		*(*[8]byte)(data) = *(*[8]byte)(route.Pointer(local))
	default:
		arch.Copy(data, route.Pointer(local), size)
	}
	return nil
}

// Accumulate combines count elements, of a kind that has no padding, with a target's.
func (w *Window) Accumulate(op element.Op, kind element.Kind, data unsafe.Pointer, count, rank, disp int) error {
	action, size := route.Action{Mode: route.Accumulate, Op: op, Kind: kind}, count*kind.Size()
	t, local, address := w.locate(rank, disp, size)
	if t == nil || !element.Allows(op, kind) {
		return w.doDense(action, data, count, rank, disp)
	}
	return t.Reduce(action, local, address, unsafe.Slice((*byte)(data), size))
}

// Update applies op to one element of size bytes, at most eight, and returns its old
// value. Values are zero-extended bit patterns. Unless wanted is set, the old value
// is unspecified and the update may be queued.
func (w *Window) Update(op element.Op, kind element.Kind, size int, operand uint64, rank, disp int, wanted bool) (uint64, error) {
	if t, local, address := w.locate(rank, disp, size); t != nil && address&uint64(size-1) == 0 && element.Allows(op, kind) && kind.Atomic() {
		if slot := t.Guest.Announce(address); slot != nil {
			old := element.Update(op, kind, route.Pointer(local), operand)
			slot.Withdraw()
			return old, nil
		}
	}
	mode := route.Accumulate
	if wanted {
		mode = route.Fetch
	}
	return w.doWord(route.Action{Mode: mode, Op: op, Kind: kind}, operand, 0, rank, disp)
}

// CompareAndSwap is Update for a conditional replacement. The kind must be Atomic.
func (w *Window) CompareAndSwap(kind element.Kind, size int, expect, next uint64, rank, disp int) (uint64, error) {
	if t, local, address := w.locate(rank, disp, size); t != nil && address&uint64(size-1) == 0 {
		if slot := t.Guest.Announce(address); slot != nil {
			old := element.CompareAndSwap(size, route.Pointer(local), expect, next)
			slot.Withdraw()
			return old, nil
		}
	}
	return w.doWord(route.Action{Mode: route.Compare, Kind: kind}, next, expect, rank, disp)
}

func (w *Window) doDense(a route.Action, data unsafe.Pointer, count, rank, disp int) error {
	buffer := Buffer{Base: data, Count: count, Type: layout.Of(a.Kind)}
	o := Operation{Mode: a.Mode, Op: a.Op, Target: Place{rank, disp, count, buffer.Type}}
	if a.Mode == route.Get {
		o.Result = buffer
	} else {
		o.Origin = buffer
	}
	_, err := w.Do(&o)
	return err
}

func (w *Window) doWord(a route.Action, operand, expect uint64, rank, disp int) (old uint64, err error) {
	err = w.Single(a, unsafe.Pointer(&operand), unsafe.Pointer(&expect), unsafe.Pointer(&old), rank, disp)
	return old, err
}
