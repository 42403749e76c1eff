package transfer

import (
	"unsafe"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/fragile"
)

// RunLane carries out a request in this process's queue. It trusts the addresses as the kernel
// trusts those of CMA, and likewise survives those that it cannot read or write.
func RunLane(l *arena.Lane) (outcome uint8) {
	r := l.Request
	a, size := Action{Mode(r.Mode), element.Op(r.Op), element.Kind(r.Kind)}, int(r.Size)
	if size == 0 || size > arena.LaneBytes || r.Runs > arena.LaneRuns || !a.Valid(size) {
		return arena.Declined
	}
	runs, data := l.Parts(int(r.Runs))
	operand, result := data[:a.OperandSize(size)], data[a.OperandSize(size):][:a.ResultSize(size)]

	defer func() { _ = recover() }() // Runs that exceed Size fail a bounds check.
	outcome = arena.Declined
	fragile.Try(func() { // A region need not be mapped, or writable.
		switch values := l.Scratch[:size]; a.Mode {
		case Put:
			moveOwn(runs, operand, true)
		case Get:
			moveOwn(runs, result, false)
		default:
			if moveOwn(runs, values, false); a.update(values, operand, result) {
				outcome = arena.Faulted
				moveOwn(runs, values, true)
			}
		}
		outcome = arena.Served
	})
	return outcome
}

// moveOwn copies packed to runs of this process's memory, or from them.
func moveOwn(runs []arena.Run, packed []byte, write bool) {
	for _, run := range runs {
		block, count := int(run.Block), int(run.Count)
		own, dense := Pointer(uintptr(run.Address)), packed[:block*count:len(packed)]
		if write {
			copyForPeer(own, int(run.Stride), unsafe.Pointer(&dense[0]), block, block, count)
		} else {
			copyForPeer(unsafe.Pointer(&dense[0]), block, own, int(run.Stride), block, count)
		}
		packed = packed[len(dense):]
	}
}
