package osc

import (
	"context"

	"github.com/shmrma/shmrma/datatype"
)

// PutNotify is [Put] and then [Window.Notify].
func PutNotify[T datatype.Element](w *Window, data []T, rank, disp, counter int) error {
	if err := w.engine.CheckNotify(rank, counter); err != nil {
		return err
	}
	if err := Put(w, data, rank, disp); err != nil {
		return err
	}
	return w.Notify(rank, counter)
}

// AccumulateNotify is [Accumulate] and then [Window.Notify].
func AccumulateNotify[T Number](w *Window, data []T, rank, disp int, op Op, counter int) error {
	if err := w.engine.CheckNotify(rank, counter); err != nil {
		return err
	}
	if err := Accumulate(w, data, rank, disp, op); err != nil {
		return err
	}
	return w.Notify(rank, counter)
}

// Notify adds one to a rank's counter, once the caller's earlier operations and stores
// to that rank are visible there. It needs an access epoch, but no flush, and does not wait.
func (w *Window) Notify(rank, counter int) error { return w.engine.Notify(rank, counter) }

// WaitNotify returns once one of this rank's counters is at least count, which it
// leaves unchanged. If ctx ends first, it returns the cause. It needs no epoch.
func (w *Window) WaitNotify(ctx context.Context, counter, count int) error {
	return w.engine.WaitNotify(ctx, counter, count)
}

// TestNotify reports whether one of this rank's counters is at least count.
func (w *Window) TestNotify(counter, count int) (bool, error) {
	return w.engine.TestNotify(counter, count)
}

// ResetNotify sets one of this rank's counters to zero and returns its old value, in
// one atomic step, so that no notification is lost.
func (w *Window) ResetNotify(counter int) (old int, err error) { return w.engine.ResetNotify(counter) }
