package window

import (
	"maps"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

// calls lets Free end the calls of other goroutines, and outlast them.
//
// A call that may wait, or is long, pins the window. The short ones cannot afford that. They
// keep the scheduler out instead, by go:nosplit or arena.Pin, from their look at the epoch to their
// last access. So they are over once every goroutine that was running has been stopped.
// In between, a nosplit one may call only the runtime: a signal can preempt any other prologue.
//
// Ordering: pin raises pins and then reads ended; Free sets ended and then reads pins.
// All four are sequentially consistent, so one side sees the other.
type calls struct {
	ended   atomic.Bool   // Free or Close has begun
	ending  chan struct{} // closed then
	cut     atomic.Bool   // and that has ended a fence
	pins    atomic.Int32
	fencing uint32 // a pin of Fence's own, which Free can rely on only after outlastRunning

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
	return rmaerr.New(rmaerr.ErrFreed, "window %#x has been freed", w.ID)
}

// interruption returns the reason for which the program's waits give up, if there is one.
func (w *Window) interruption() error {
	lost := w.lossError() // first, since Close makes a loss of its own
	return firstError(w.Live(), lost)
}

// unlessEnded reports the window's end in place of a failure that it may have caused.
func (w *Window) unlessEnded(err error) error {
	if err == nil {
		return nil
	}
	return firstError(w.Live(), err)
}

// end reports whether this call is the first. From then on, waits give up and pins fail.
func (c *calls) end() bool {
	first := c.ended.CompareAndSwap(false, true)
	if first {
		close(c.ending)
	}
	return first
}

func (c *calls) awaitPins() {
	for nap := 10 * time.Microsecond; c.pins.Load() != 0 || atomic.LoadUint32(&c.fencing) != 0; nap = min(2*nap, 5*time.Millisecond) {
		time.Sleep(nap)
	}
}

// quiesce follows end. It returns once no other call uses the window or can begin to,
// with the Access of each rank that was locked.
func (w *Window) quiesce() (locks map[int]uint32) {
	w.awaitPins() // first, since pinned calls store to Epoch
	old := atomic.SwapUint32(&w.Epoch, Freed)
	atomic.StoreUint32(&w.Exposure, 0)
	// A Lock that has seen the old Epoch may still set an Access, and operations use that.
	for again := !w.Hosted; again; old = 0 {
		outlastRunning()
		w.awaitPins()
		again = old&Locking != 0 // an Unlock may have cleared its Access, and not yet released
		for rank := range w.Targets {
			access := atomic.SwapUint32(&w.Targets[rank].Access, 0)
			again = again || access != 0
			if access |= old &^ (Fenced | Locking); access&Passive != 0 {
				if locks == nil {
					locks = map[int]uint32{}
				}
				locks[rank] = access
			}
		}
	}
	maps.DeleteFunc(locks, func(rank int, access uint32) bool { return w.Targets[rank].released(access) })
	return locks
}

// released reports whether an Unlock has given back the exclusive lock that quiesce found
// held. Unlock clears that Access by a plain store, so both may have seen it.
func (t *Target) released(access uint32) bool {
	return access == LockedExclusive && t.Control != nil && atomic.LoadUint32(&t.Control.Lock.Completions) != t.Ticket
}

var running = struct {
	sync.Mutex
	sample [1]metrics.Sample
}{sample: [1]metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}}}

// outlastRunning returns once every other goroutine has been at a point where it can be preempted.
func outlastRunning() {
	running.Lock()
	metrics.Read(running.sample[:])
	value := running.sample[0].Value
	running.Unlock()
	if value.Kind() != metrics.KindUint64 || value.Uint64() > 1 {
		stopTheWorld()
	}
}

//go:noinline
func stopTheWorld() {
	var unused runtime.MemStats
	runtime.ReadMemStats(&unused)
}
