package window

import (
	"context"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/wire"
)

// notifyLine returns the line of one of a rank's counters. They follow the ranks' lines.
func (w *Window) notifyLine(rank, counter int) (int, error) {
	t, err := w.target(rank)
	if t == nil {
		return 0, err
	}
	if counters := int(t.Lines) - len(w.Targets); uint(counter) >= uint(counters) {
		return 0, rmaerr.New(rmaerr.ErrArgument, "notification counter %d, and rank %d has %d", counter, rank, counters)
	}
	return len(w.Targets) + counter, nil
}

// CheckNotify returns the error that Notify would for its arguments.
func (w *Window) CheckNotify(rank, counter int) error {
	_, err := w.notifyLine(rank, counter)
	return err
}

// Notify raises a rank's counter once this rank's earlier operations are visible there.
//
// Ordering: mapped and CMA operations are over, and the counter's release publishes them.
// Behind queued ones the signal joins the queue, and the agent's release publishes both kinds.
func (c *Caller) Notify(rank, counter int) error {
	w := c.Window
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	t, err := w.accessible(rank)
	if t == nil {
		return err
	}
	line, err := w.notifyLine(rank, counter)
	if err != nil {
		return err
	}
	if t.Pending() || !t.Peer.Local() {
		header := w.header(wire.Signal, uint64(line), uint64(syncblock.Notified))
		if c.ctx != nil {
			return c.orBreak(func() error { return t.Follow(header) })
		}
		return t.Follow(header)
	}
	return c.signal(t, line, syncblock.Notified)
}

// WaitNotify returns once one of this rank's counters is at least count.
func (w *Window) WaitNotify(ctx context.Context, counter, count int) error {
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	line, err := w.notifyLine(w.Rank, counter)
	if err != nil {
		return err
	}
	return w.await(ctx, w.counter(line, syncblock.Notified), uint64(max(count, 0)), w.service.HasNotified())
}

// TestNotify reports whether WaitNotify would return at once.
func (w *Window) TestNotify(counter, count int) (bool, error) {
	if !w.pin() {
		return false, w.errFreed()
	}
	defer w.unpin()
	line, err := w.notifyLine(w.Rank, counter)
	if err != nil {
		return false, err
	}
	lost := w.lossError()
	if w.counter(line, syncblock.Notified).Load() >= uint64(max(count, 0)) {
		return true, nil
	}
	return false, lost
}

// ResetNotify sets one of this rank's counters to zero, and returns what it was.
func (w *Window) ResetNotify(counter int) (int, error) {
	if !w.pin() {
		return 0, w.errFreed()
	}
	defer w.unpin()
	line, err := w.notifyLine(w.Rank, counter)
	if err != nil {
		return 0, err
	}
	return int(atomic.SwapUint64(&w.counter(line, syncblock.Notified).Value, 0)), nil
}
