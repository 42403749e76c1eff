package route

import "sync/atomic"

// Queued is set exactly while a target has operations to flush, so flushes are cheap again once
// it is mapped. Were the bit lowered and then raised again for an operation that had just been
// counted, that operation's own flush could miss it. So Window.queueing covers count and bit.

// noteQueued counts an operation that has gone to the agent, and returns its number.
func (t *Target) noteQueued() uint64 {
	w := t.Window
	w.queueing.Lock()
	defer w.queueing.Unlock()
	if !t.Pending() {
		w.queuedTargets++
		t.Attend(Queued)
	}
	return t.queue.sent.Add(1)
}

// noteFlushed records that the operations up to a number are complete.
func (t *Target) noteFlushed(sent uint64) {
	w := t.Window
	w.queueing.Lock()
	defer w.queueing.Unlock()
	if sent <= t.queue.flushed.Load() {
		return
	}
	if t.queue.flushed.Store(sent); t.Pending() {
		return
	}
	atomic.AndUint32(&t.Attention, ^uint32(Queued))
	if w.queuedTargets--; w.queuedTargets == 0 {
		atomic.AndUint32(&w.Attention, ^uint32(Queued))
	}
}
