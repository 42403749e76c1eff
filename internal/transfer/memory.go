package transfer

import (
	"bytes"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wait"
)

// Memory is an owner's memory as this process reaches it through a mapping.
// Origins and the owner's agent run the same code on it.
type Memory struct {
	Client  *arena.Client
	Watch   *wait.Watch
	Shift   uintptr // a local address minus the owner's
	Fragile bool    // an access may panic, which a pinned goroutine must not
}

// FaultError explains a fault in a rank's Fragile memory.
func FaultError(rank int32) error {
	return rmaerr.New(rmaerr.ErrRange, "rank %d has not mapped that memory, or protects it", rank)
}

func (m *Memory) local(address int) unsafe.Pointer { return Pointer(uintptr(address) + m.Shift) }

// Run carries out a whole transfer.
func (m *Memory) Run(x *Transfer) error {
	if x.Target.Dense && (x.Operand.Dense || x.Operand.Type == nil) && (x.Result.Dense || x.Result.Type == nil) {
		low, _ := x.Span()
		return m.ApplyDense(x.Action, low, x.Size, x.Operand.Bytes(0, x.OperandSize(x.Size)), x.Result.Bytes(0, x.ResultSize(x.Size)))
	}
	return m.runPlans(x)
}

// Apply carries out one batch that came as a frame.
func (m *Memory) Apply(a Action, b *Batch, operand, result []byte) error {
	switch {
	case len(b.Runs) == 1 && b.Runs[0].Count == 1 && !RaceDetector:
		return m.ApplyDense(a, uint64(b.Runs[0].Offset), b.Size, operand, result)
	case a.Mode == Put:
		return m.move(b, operand, true)
	case a.Mode == Get:
		return m.move(b, result, false)
	}
	stripes := b.Stripes()
	if err := m.Client.Lock(stripes, *m.Watch); err != nil {
		return err
	}
	defer m.Client.Unlock(stripes)
	if a.Mode == Accumulate && a.Op == element.Replace {
		return m.move(b, operand, true)
	}
	values := b.stage(forUpdate, b.Size)
	if err := m.move(b, values, false); err != nil || !a.update(values, operand, result) {
		return err
	}
	return m.move(b, values, true)
}

// update is the plain form of an atomic action. It reports whether values changed.
func (a Action) update(values, operand, result []byte) bool {
	copy(result, values)
	switch {
	case a.Mode == Compare:
		return bytes.Equal(values, operand[len(values):]) && copy(values, operand) > 0
	case a.Op == element.NoOp:
		return false
	}
	element.Reduce(a.Op, a.Kind, unsafe.Pointer(&values[0]), unsafe.Pointer(&operand[0]), len(values)/a.Kind.Size())
	return true
}

// ApplyDense carries out an action on one block.
func (m *Memory) ApplyDense(a Action, address uint64, size int, operand, result []byte) error {
	local := m.local(int(address))
	switch a.Mode {
	case Put:
		arch.Copy(local, unsafe.Pointer(&operand[0]), size)
		return nil
	case Get:
		arch.Copy(unsafe.Pointer(&result[0]), local, size)
		return nil
	}
	unit := a.Kind.Size()
	if size == unit && a.Kind.Atomic() && address&uint64(unit-1) == 0 {
		return m.applySingle(a, address, operand, result)
	}
	// One stripe at a time, so that origins follow each other through a long vector.
	for values := unsafe.Slice((*byte)(local), size); len(values) > 0; {
		const granule = 1 << arena.StripeShift
		n := len(values)
		if rest := int(granule - address%granule); rest < n {
			n = (rest + unit - 1) / unit * unit
		}
		if err := m.updateLocked(a, address, values[:n], operand, result); err != nil {
			return err
		}
		values, address = values[n:], address+uint64(n)
		operand, result = operand[min(n, len(operand)):], result[min(n, len(result)):]
	}
	return nil
}

func (m *Memory) updateLocked(a Action, address uint64, values, operand, result []byte) error {
	stripes := arena.StripesOf(address, len(values))
	if err := m.Client.Lock(stripes, *m.Watch); err != nil {
		return err
	}
	defer m.Client.Unlock(stripes)
	a.update(values, operand, result)
	return nil
}

// applySingle updates one aligned element with a hardware atomic.
func (m *Memory) applySingle(a Action, address uint64, operand, result []byte) error {
	var slot *arena.Slot
	if !m.Fragile {
		slot = m.Client.Announce(address)
	}
	if slot != nil {
		defer slot.Withdraw()
	} else {
		stripe, err := m.Client.LockSingle(address, *m.Watch)
		if err != nil {
			return err
		}
		defer m.Client.Unlock(stripe)
	}
	size := a.Kind.Size()
	var value, expect, old uint64
	copy(lowBytes(&value, size), operand)
	if a.Mode == Compare {
		copy(lowBytes(&expect, size), operand[size:])
		old = element.CompareAndSwap(size, m.local(int(address)), expect, value)
	} else {
		old = element.Update(a.Op, a.Kind, m.local(int(address)), value)
	}
	copy(result, lowBytes(&old, size))
	return nil
}

func lowBytes(word *uint64, size int) []byte { return (*[8]byte)(unsafe.Pointer(word))[:size] }

// move copies packed to the batch's runs, or from them.
func (m *Memory) move(b *Batch, packed []byte, write bool) error {
	for _, run := range b.Runs {
		if local, dense := m.local(run.Offset), unsafe.Pointer(&packed[0]); write {
			copyForPeer(local, run.Stride, dense, run.Block, run.Block, run.Count)
		} else {
			copyForPeer(dense, run.Block, local, run.Stride, run.Block, run.Count)
		}
		packed = packed[run.Block*run.Count:]
	}
	return nil
}
