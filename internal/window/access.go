package window

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/kernel"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/transfer"
)

// These calls serve the usual operations on a mapped target by themselves. They pass all else,
// errors included, to Do. None is generic: an instance compiled in the user's package
// could not inline this package's imports.
//
// From its look at the epoch to its last access, each is pinned or cannot be preempted; see calls.
//
// A skip is the offset in bytes of a field, in the element at disp. It is 0 in a dynamic window.

// offset returns a displacement in bytes, or one that no region holds.
func (t *Target) offset(disp int) uint64 {
	carry, offset := bits.Mul64(uint64(disp), t.Unit)
	if carry != 0 {
		offset = math.MaxUint64
	}
	return offset
}

// Copy is a Put or a Get of size bytes. It tries the front before locate, whose call would cost a fifth of its time.
//
//go:nosplit
func (c *Caller) Copy(data unsafe.Pointer, size, rank, disp int, mode transfer.Mode) error {
	w := c.Window
	if instrumented {
		if !w.pin() {
			return w.errFreed()
		}
		defer w.unpin()
	}
	var local uintptr
	var mapped bool
	switch t := w.within(rank, Accessible); {
	case t == nil:
	case w.Dynamic:
		local, mapped = t.View.Dynamic(uint64(disp), uint64(size))
	default:
		local, mapped = t.View.Static(t.offset(disp), uint64(size))
	}
	if !mapped {
		var t *Target
		arena.Pin() // nosplit callees would overflow the linker's limit in a debugger's build
		t, local, _ = w.locate(rank, disp, size)
		if arena.Unpin(); t == nil {
			return c.doDense(transfer.Action{Mode: mode, Kind: element.Uint8}, data, size, rank, disp)
		}
	}
	to, from := transfer.Pointer(local), data
	if mode == transfer.Get {
		to, from = from, to
	}
	switch {
	case size == 8:
		*(*[8]byte)(to) = *(*[8]byte)(from)
	case size < kernel.Cutoff:
		copy(unsafe.Slice((*byte)(to), size), unsafe.Slice((*byte)(from), size))
	case !w.copyLong(to, from, size):
		return w.errFreed()
	}
	return nil
}

// longestUnpreempted is work beside which a pin costs nothing, and which keeps the scheduler out only briefly.
const longestUnpreempted = 64 << 10

var copyKernel = kernel.Find("copy")

// copyLong is arch.Copy, unless Free has begun: then it does nothing, and reports false. It
// must look for itself, because a signal can preempt the prologue even of a nosplit function.
func (w *Window) copyLong(to, from unsafe.Pointer, size int) bool {
	if size > longestUnpreempted || size >= arch.StreamCutoff() {
		if !w.pin() {
			return false
		}
		arch.Copy(to, from, size)
		w.unpin()
		return true
	}
	if arena.Pin(); w.ended.Load() {
		arena.Unpin()
		return false
	}
	if distance := uintptr(to) - uintptr(from); copyKernel == 0 || min(distance, -distance) < uintptr(size) {
		copy(unsafe.Slice((*byte)(to), size), unsafe.Slice((*byte)(from), size))
	} else {
		copyKernel.Call(to, from, size)
	}
	arena.Unpin()
	return true
}

// CopyField is Copy for a field. It reports false, with nothing done, if the operation is one for Do.
//
//go:nosplit
func (w *Window) CopyField(data unsafe.Pointer, size, rank, disp, skip int, mode transfer.Mode) bool {
	if instrumented {
		if !w.pin() {
			return false
		}
		defer w.unpin()
	}
	var local uintptr
	var mapped bool
	t := w.within(rank, Accessible)
	if t != nil && !w.Dynamic {
		local, mapped = t.View.Static(t.offset(disp), uint64(skip+size))
	}
	if !mapped {
		arena.Pin()
		t, local, _ = w.locate(rank, disp, skip+size)
		if arena.Unpin(); t == nil {
			return false
		}
	}
	to, from := transfer.Pointer(local+uintptr(skip)), data
	if mode == transfer.Get {
		to, from = from, to
	}
	if size >= kernel.Cutoff {
		return w.copyLong(to, from, size)
	}
	copy(unsafe.Slice((*byte)(to), size), unsafe.Slice((*byte)(from), size))
	return true
}

// Transfer is a Put, a Get or a dense Accumulate between a limited buffer and as much data
// of its kind. It reports false, with nothing done, if the operation is one for Do.
func (c *Caller) Transfer(mode transfer.Mode, op element.Op, b *Buffer, p Place) (done bool, err error) {
	w := c.Window
	near, nearErr := b.Type.Measure(b.Count)
	far, farErr := p.Type.Measure(p.Count)
	if nearErr != nil || farErr != nil || near.Size != far.Size || b.Type.Kind() != p.Type.Kind() ||
		near.Low < b.Floor || near.High > b.Ceiling || far.Low < 0 {
		return false, nil
	}
	dense := near.Dense && far.Dense
	if mode == transfer.Accumulate {
		kind := p.Type.Kind()
		if !dense || far.Low != 0 || far.Size <= kind.Size() || !element.Allows(op, kind) || layout.Of(kind).Extent() != kind.Size() {
			return false, nil
		}
		return true, c.Accumulate(op, kind, unsafe.Add(b.Base, near.Low), far.Size/kind.Size(), p.Rank, p.Disp)
	}
	if dense {
		return w.CopyField(unsafe.Add(b.Base, near.Low), far.Size, p.Rank, p.Disp, far.Low, mode), nil
	}
	if !w.pin() {
		return false, nil
	}
	t, local, _ := w.locate(p.Rank, p.Disp, far.High)
	if t == nil {
		w.unpin()
		return false, nil
	}
	if target := transfer.Pointer(local); mode == transfer.Put {
		layout.Copy(target, p.Type, p.Count, b.Base, b.Type, b.Count)
	} else {
		layout.Copy(b.Base, b.Type, b.Count, target, p.Type, p.Count)
	}
	w.unpin()
	return true, nil
}

// locate returns the local address and the owner's of size bytes, or a nil Target. The caller is pinned.
func (w *Window) locate(rank, disp, size int) (t *Target, local uintptr, address uint64) {
	if t = w.within(rank, Accessible); t == nil {
		return nil, 0, 0
	}
	var mapped bool
	if address = uint64(disp); w.Dynamic {
		local, mapped = t.View.Dynamic(address, uint64(size))
	} else {
		offset := t.offset(disp)
		local, mapped = t.View.Static(offset, uint64(size))
		address = t.Address + offset
	}
	if !mapped {
		if local, mapped = t.View.Search(address, uint64(size)); !mapped {
			return nil, 0, 0
		}
	}
	return t, local, address
}

// A WordOp is one of the atomics on eight bytes that programs use most.
type WordOp uint8

// The WordOps.
const (
	AddInteger WordOp = iota
	FetchAddInteger
	AddFloat
	FetchAddFloat
	SwapIfEqual
)

var wordActions = [...]transfer.Action{
	AddInteger:      {Mode: transfer.Accumulate, Op: element.Sum, Kind: element.Int64},
	FetchAddInteger: {Mode: transfer.Fetch, Op: element.Sum, Kind: element.Int64},
	AddFloat:        {Mode: transfer.Accumulate, Op: element.Sum, Kind: element.Float64},
	FetchAddFloat:   {Mode: transfer.Fetch, Op: element.Sum, Kind: element.Float64},
	SwapIfEqual:     {Mode: transfer.Compare, Op: element.Replace, Kind: element.Int64},
}

// UpdateWord is Update with no calls between Pin and Unpin, so that all stays in registers.
func (c *Caller) UpdateWord(word WordOp, operand, expect uint64, rank, disp, skip int) (old uint64, err error) {
	w := c.Window
	p := arena.Pin()
	if t := w.within(rank, Accessible); t != nil {
		var local uintptr
		var mapped bool
		address := uint64(disp)
		if w.Dynamic {
			local, mapped = t.View.Dynamic(address, 8)
		} else {
			offset := t.offset(disp)
			local, mapped = t.View.Static(offset, uint64(skip)+8)
			local, address = local+uintptr(skip), t.Address+offset+uint64(skip)
		}
		if mapped && address%8 == 0 && t.Client.Announced(p, address) {
			slot := &t.Client.State.Slots[p]
			if word <= FetchAddInteger {
				old = element.Add64(element.Int64, transfer.Pointer(local), operand)
			} else if word <= FetchAddFloat {
				old = element.Add64(element.Float64, transfer.Pointer(local), operand)
			} else {
				old = element.CompareAndSwap64(transfer.Pointer(local), expect, operand)
			}
			slot.Withdraw()
			return old, nil
		}
	}
	arena.Unpin()
	return c.Update(wordActions[word], operand, expect, rank, disp, skip)
}

// Update runs an atomic action on one element of at most eight bytes, and returns its
// old value unless the mode is Accumulate. Values are zero-extended bit patterns.
func (c *Caller) Update(a transfer.Action, operand, expect uint64, rank, disp, skip int) (old uint64, err error) {
	w := c.Window
	size, p := a.Kind.Size(), arena.Pin()
	t, local, address := w.locate(rank, disp, skip+size)
	local, address = local+uintptr(skip), address+uint64(skip)
	if t != nil && address&uint64(size-1) == 0 && element.Allows(a.Op, a.Kind) {
		var stripe arena.StripeSet
		if !t.Client.Announced(p, address) {
			if stripe = t.Client.TryLockSingle(address); stripe == 0 {
				arena.Unpin()
				return c.updateInTurn(t, a, operand, expect, local, address)
			}
		}
		if a.Mode == transfer.Compare {
			old = element.CompareAndSwap(size, transfer.Pointer(local), expect, operand)
		} else {
			old = element.Update(a.Op, a.Kind, transfer.Pointer(local), operand)
		}
		if stripe == 0 {
			t.Client.State.Slots[p].Withdraw()
		} else {
			t.Client.Unlock(stripe)
			arena.Unpin()
		}
		return old, nil
	}
	arena.Unpin()
	err = c.Single(a, unsafe.Pointer(&operand), unsafe.Pointer(&expect), unsafe.Pointer(&old), rank, disp, skip)
	return old, err
}

// updateInTurn is Update for a stripe that it must wait for.
func (c *Caller) updateInTurn(t *Target, a transfer.Action, operand, expect uint64, local uintptr, address uint64) (old uint64, err error) {
	w := c.Window
	if !w.pin() {
		return 0, w.errFreed()
	}
	defer w.unpin()
	stripe, err := t.Client.LockSingle(address, *c.stripes)
	if err != nil {
		return 0, c.breakIfCancelled(err)
	}
	defer t.Client.Unlock(stripe)
	if a.Mode == transfer.Compare {
		return element.CompareAndSwap(a.Kind.Size(), transfer.Pointer(local), expect, operand), nil
	}
	return element.Update(a.Op, a.Kind, transfer.Pointer(local), operand), nil
}

// Accumulate combines count elements, of a kind that has no padding, with a target's.
func (c *Caller) Accumulate(op element.Op, kind element.Kind, data unsafe.Pointer, count, rank, disp int) error {
	w := c.Window
	action, size := transfer.Action{Mode: transfer.Accumulate, Op: op, Kind: kind}, count*kind.Size()
	arena.Pin()
	t, local, address := w.locate(rank, disp, size)
	if t == nil || !element.Allows(op, kind) {
		arena.Unpin()
		return c.doDense(action, data, count, rank, disp)
	}
	var stripe arena.StripeSet
	if size <= longestUnpreempted && address>>arena.StripeShift == (address+uint64(size)-1)>>arena.StripeShift {
		stripe = t.Client.TryLock(address)
	}
	if stripe == 0 {
		if arena.Unpin(); !w.pin() {
			return w.errFreed()
		}
		defer w.unpin()
		return c.breakIfCancelled(t.Reduce(action, local, address, unsafe.Slice((*byte)(data), size), c.stripes))
	}
	element.Reduce(op, kind, transfer.Pointer(local), data, count)
	t.Client.Unlock(stripe)
	arena.Unpin()
	return nil
}

func (c *Caller) doDense(a transfer.Action, data unsafe.Pointer, count, rank, disp int) error {
	buffer := Buffer{Base: data, Count: count, Type: layout.Of(a.Kind)}
	o := Operation{Mode: a.Mode, Op: a.Op, Target: Place{rank, disp, count, buffer.Type}}
	if a.Mode == transfer.Get {
		o.Result = buffer
	} else {
		o.Origin = buffer
	}
	_, err := c.Do(&o)
	return err
}
