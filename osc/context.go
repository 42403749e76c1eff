package osc

import "context"

// WithContext returns another handle on the window, whose calls stop waiting when ctx
// ends, and return its cause. That goes for functions too, such as [FetchAndOp] and
// [SharedQuery]. The handles share all epochs, and w itself is not affected. A call that
// takes a context of its own heeds only that one.
//
// A cancelled Lock, TryLock, LockAll, Start or query holds nothing, delays no other rank,
// and may be repeated. The first three fail at once if ctx has ended already.
//
// No other call can be taken back, so its cancellation breaks the window: from then on,
// waits, locks and flushes fail on all ranks, with a [*PeerError] that names this one. The
// operations that were under way may still take place, and use their buffers. A call that
// waits only for a peer's process to answer, such as a flush, gets 100 ms beyond the end
// of ctx, and one that need not wait succeeds.
func (w *Window) WithContext(ctx context.Context) *Window {
	handle := *w
	handle.engine = w.engine.With(ctx)
	return &handle
}

// WithContext is [Window.WithContext]. A [Field] has the context of the handle that [FieldOf] was given.
func (w *WindowOf[T]) WithContext(ctx context.Context) *WindowOf[T] {
	handle := *w
	handle.Window = w.Window.WithContext(ctx)
	handle.whole.engine = handle.engine
	return &handle
}
