package window

import (
	"sync"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/fault"
)

// calls lets Free end the calls of other goroutines, and outlast them.
//
// Ordering: pin raises pins and then reads ended; Free sets ended and then reads pins.
// All four are sequentially consistent, so one side sees the other.
type calls struct {
	ended  atomic.Bool   // Free or Close has begun
	ending chan struct{} // closed then
	pins   atomic.Int32

	// withdrawing counts the goroutines that see a given-up lock request to its end. They start
	// under a pin. Free waits for them after it has released its own locks.
	withdrawing sync.WaitGroup
}

// pin keeps the window's memory in place until unpin. It reports false, and
// pins nothing, once Free has begun. A pinned wait must watch interruption.
func (c *calls) pin() bool {
	if c.pins.Add(1); c.ended.Load() {
		c.pins.Add(-1)
		return false
	}
	return true
}

func (c *calls) unpin() { c.pins.Add(-1) }

func (w *Window) errFreed() error {
	return fault.New(fault.ErrFreed, "window %#x has been freed", w.ID)
}

// interruption returns the reason for which the program's waits give up, if there is one.
func (w *Window) interruption() error {
	if w.ended.Load() {
		return w.errFreed()
	}
	return w.lossError()
}
