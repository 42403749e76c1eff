package window

import (
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/node"
)

// A window is a loss.Group whose barriers are its fences and Free. After a loss, every other wait, lock and flush fails.

// FirstFailing implements loss.Owner. Every rank is connected to those that it waits for in a barrier. So it sees
// their end, after all their signals, and knows the first barrier that lacks one. Other ranks hear it from those.
func (r *registered) FirstFailing(rank int) uint64 {
	for i := range r.Steps {
		if step := &r.Steps[i]; step.Wait && step.Rank == rank && r.Targets[rank].Peer.Err() != nil {
			return step.Counter.Load() + 1
		}
	}
	return loss.NoBarrier
}

// IsPartner implements loss.Owner.
func (r *registered) IsPartner(rank int) bool {
	for i := range r.Steps {
		if r.Steps[i].Rank == rank {
			return true
		}
	}
	return false
}

// Interrupt implements loss.Owner. It takes flushes off their fast path; waits look by themselves.
func (r *registered) Interrupt() {
	for rank := range r.Targets {
		r.Targets[rank].MarkBroken()
	}
}

func (w *Window) lossError() error { return w.losses.Err() }

func (w *Window) checkBarrier() error { return w.losses.BarrierErr(atomic.LoadUint64(&w.Barriers)) }

// checkFence is checkBarrier for a fence, which this rank's own Free ends too.
func (w *Window) checkFence() error {
	if w.ended.Load() {
		w.cut.Store(true)
		return w.errFreed()
	}
	return w.checkBarrier()
}

// partner returns the member that was met at a name, if any.
func (w *Window) partner() *node.Peer {
	for rank := range w.Targets {
		if peer := w.Targets[rank].Peer; peer.Met() {
			return peer
		}
	}
	return nil
}
