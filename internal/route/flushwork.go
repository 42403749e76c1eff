package route

import "sync/atomic"

// MarkBroken makes every later flush look for the lost rank.
func (t *Target) MarkBroken() { t.addFlushWork(Broken) }

func (t *Target) addFlushWork(bit uint32) {
	if atomic.LoadUint32(&t.FlushWork)&bit == 0 {
		atomic.OrUint32(&t.Window.FlushWork, bit)
		atomic.OrUint32(&t.FlushWork, bit)
	}
}

// Queued is set exactly while a target has operations to flush, so flushes are cheap again once
// it is mapped. Were the bit lowered and then raised again for an operation that had just been
// counted, that operation's own flush could miss it. So Common.queueing covers count and bit.

// noteQueued counts an operation that has gone to the agent, and returns its number.
func (t *Target) noteQueued() uint64 {
	w := t.Window
	w.queueing.Lock()
	defer w.queueing.Unlock()
	if !t.Pending() {
		w.queuedTargets++
		t.addFlushWork(Queued)
	}
	return t.backlog.sent.Add(1)
}

// noteFlushed records that the operations up to a number are complete.
func (t *Target) noteFlushed(sent uint64) {
	w := t.Window
	w.queueing.Lock()
	defer w.queueing.Unlock()
	if sent <= t.backlog.flushed.Load() {
		return
	}
	if t.backlog.flushed.Store(sent); t.Pending() {
		return
	}
	atomic.AndUint32(&t.FlushWork, ^uint32(Queued))
	if w.queuedTargets--; w.queuedTargets == 0 {
		atomic.AndUint32(&w.FlushWork, ^uint32(Queued))
	}
}
