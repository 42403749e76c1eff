package route

import (
	"errors"

	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/transfer"
)

func (t *Target) runByCMA(process cma.Process, x *transfer.Transfer) error {
	// A dead peer's PID may belong to another process by now.
	if err := t.Peer.Err(); err != nil {
		return err
	}
	b := transfer.StartBatches(x)
	defer b.Release()
	switch err := b.Each(x, func(operand, result []byte) error { return t.applyByCMA(process, x.Action, b, operand, result) }); {
	case errors.Is(err, cma.ErrGone):
		return t.Peer.Died(err)
	case errors.Is(err, cma.ErrFault):
		return rmaerr.New(rmaerr.ErrRange, "rank %d: %w", t.Peer.Rank, err)
	default:
		return err
	}
}

// applyByCMA carries out one batch, unless the owner does.
func (t *Target) applyByCMA(process cma.Process, a transfer.Action, b *transfer.Batch, operand, result []byte) error {
	if a.Mode >= transfer.Accumulate {
		stripes := b.Stripes()
		if err := t.Client.Lock(stripes, t.Window.Watch); err != nil {
			return err
		}
		defer t.Client.Unlock(stripes)
	}
	if err := t.Client.EnterGate(t.Window.Watch); err != nil {
		return err
	}
	defer t.Client.LeaveGate()
	if served, err := t.offer(a, b.Runs, b.Size, operand, result); served || err != nil {
		return err
	}
	return b.ApplyByCMA(process, a, operand, result)
}
