package transfer

import (
	"math/bits"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
)

// heldBytes bounds the data that an accumulate combines under one hold of its stripes,
// so that origins follow each other through a large layout.
const heldBytes = 1 << arena.StripeShift

// runPlans carries out a transfer with any layouts straight on mapped memory.
func (m *Memory) runPlans(x *Transfer) error {
	switch target := m.local(int(x.Target.Base)); x.Mode {
	case Put:
		layout.Copy(target, x.Target.Type, x.Target.Count, x.Operand.Base, x.Operand.Type, x.Operand.Count)
	case Get:
		layout.Copy(x.Result.Base, x.Result.Type, x.Result.Count, target, x.Target.Type, x.Target.Count)
	default:
		return m.accumulate(x)
	}
	return nil
}

// walkers are an accumulate's places in its layouts. The target is updated and fetched by one each.
type walkers struct{ updated, operand, fetched, result layout.Walker }

func (m *Memory) accumulate(x *Transfer) error {
	var w walkers
	if x.Op != element.NoOp {
		w.updated.Reset(x.Target.Type, x.Target.Count)
		w.operand.Reset(x.Operand.Type, x.Operand.Count)
	}
	if x.Mode == Fetch {
		w.fetched.Reset(x.Target.Type, x.Target.Count)
		w.result.Reset(x.Result.Type, x.Result.Count)
	}
	var err error
	if x.Size <= heldBytes {
		err = m.accumulateLocked(x, &w, x.stripes(), x.Size)
	} else {
		err = m.accumulateInPieces(x, &w)
	}
	w.updated.Release()
	w.operand.Release()
	w.fetched.Release()
	w.result.Release()
	return err
}

// stripes returns those of the target's span, unless it has fewer blocks than that has stripes.
func (x *Transfer) stripes() arena.StripeSet {
	set := arena.StripesOf(x.Span())
	if x.Target.Count*x.Target.Type.Blocks() >= bits.OnesCount64(uint64(set)) {
		return set
	}
	var c layout.Cursor
	c.Reset(x.Target.Type, x.Target.Count)
	set = 0
	for run, ok := c.Next(x.Target.Size); ok; run, ok = c.Next(x.Target.Size) {
		for i := range run.Count {
			set |= arena.StripesOf(uint64(x.Target.Base)+uint64(run.Offset+i*run.Stride), run.Block)
		}
	}
	return set
}

func (m *Memory) accumulateInPieces(x *Transfer, w *walkers) error {
	var ahead layout.Walker
	ahead.Reset(x.Target.Type, x.Target.Count)
	defer ahead.Release()
	for left, piece := x.Size, heldBytes/x.Kind.Size()*x.Kind.Size(); left > 0; left -= piece {
		piece = min(piece, left)
		low, high := ahead.Bounds(piece)
		if err := m.accumulateLocked(x, w, arena.StripesOf(uint64(x.Target.Base)+uint64(low), high-low), piece); err != nil {
			return err
		}
	}
	return nil
}

func (m *Memory) accumulateLocked(x *Transfer, w *walkers, stripes arena.StripeSet, size int) error {
	if err := m.Client.Lock(stripes, *m.Watch); err != nil {
		return err
	}
	defer m.Client.Unlock(stripes)
	target := m.local(int(x.Target.Base))
	if x.Mode == Fetch {
		w.result.Copy(x.Result.Base, &w.fetched, target, size)
	}
	if x.Op != element.NoOp {
		w.updated.Reduce(x.Op, x.Kind, target, &w.operand, x.Operand.Base, size)
	}
	return nil
}
