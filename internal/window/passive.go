package window

import (
	"errors"
	"sync/atomic"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/route"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/wire"
)

// Lock opens an access epoch to one rank. access is LockedShared or LockedExclusive.
// A caller that vouches that no lock conflicts may have it unchecked.
//
// It cannot be preempted between its look at Epoch and its last store, so it needs no pin.
//
//go:nosplit
func (c *Caller) Lock(access uint32, rank int, unchecked bool) error {
	w := c.Window
	targets := w.Targets
	if access != LockedExclusive && access != LockedShared || unchecked || c.ctx != nil ||
		uint(rank) >= uint(len(targets)) || atomic.LoadUint32(&w.Epoch) != Locking {
		return c.lock(access, rank, uncheckedIf(unchecked), syncblock.Queueing)
	}
	t := &targets[rank]
	if atomic.LoadUint32(&t.Access)|atomic.LoadUint32(&t.FlushWork) != 0 || !t.mapped() {
		return c.lock(access, rank, 0, syncblock.Queueing)
	}
	lock, weight := &t.Control.Lock, weight(access)
	ticket := lock.Request(weight)
	if !lock.Granted(weight, ticket) {
		w.pins.Add(1)
		return c.awaitLock(rank, access, ticket)
	}
	if !t.hold(access, ticket) {
		w.pins.Add(1)
		return w.relock(rank)
	}
	return nil
}

// hold records a granted lock. It fails if another goroutine has shared it meanwhile.
func (t *Target) hold(access, ticket uint32) bool {
	if access != LockedExclusive {
		return atomic.CompareAndSwapUint32(&t.Access, 0, access)
	}
	// The lock itself keeps other goroutines from these words.
	t.Ticket = ticket
	arch.StoreRelease32(&t.Access, access)
	return true
}

// awaitLock is the rest of Lock, and takes over its pin.
func (c *Caller) awaitLock(rank int, access, ticket uint32) error {
	t := &c.Targets[rank]
	err := c.awaitTicket(t, weight(access), ticket)
	if err == nil && !t.hold(access, ticket) {
		return c.relock(rank)
	}
	c.unpin()
	return err
}

// relock gives back a second shared lock, and a pin.
func (w *Window) relock(rank int) error {
	defer w.unpin()
	w.Targets[rank].Control.Lock.Release(syncblock.Shared)
	return lockedAlready(rank)
}

// TryLock is Lock if that would wait for no holder, and reports whether it was.
func (c *Caller) TryLock(access uint32, rank int) (bool, error) {
	err := c.lock(access, rank, 0, syncblock.Trying)
	if errors.Is(err, errBusy) {
		return false, nil
	}
	return err == nil, err
}

func uncheckedIf(unchecked bool) uint32 {
	if unchecked {
		return Unchecked
	}
	return 0
}

func lockedAlready(rank int) error {
	return rmaerr.New(rmaerr.ErrEpoch, "Lock of rank %d, which this rank has locked already", rank)
}

func (c *Caller) lock(access uint32, rank int, unchecked uint32, how syncblock.Manner) error {
	if access != LockedExclusive && access != LockedShared {
		return rmaerr.New(rmaerr.ErrArgument, "the lock type %d is neither Shared nor Exclusive", access)
	}
	w := c.Window
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	t, err := w.target(rank)
	if t == nil {
		return err
	}
	for old := atomic.LoadUint32(&w.Epoch); old != Locking; old = atomic.LoadUint32(&w.Epoch) {
		if old&^Fenced != 0 {
			return w.conflict("Lock")
		}
		atomic.CompareAndSwapUint32(&w.Epoch, old, Locking)
	}
	if !atomic.CompareAndSwapUint32(&t.Access, 0, Changing) {
		return lockedAlready(rank)
	}
	if err := c.acquire(t, access|unchecked, how); err != nil {
		atomic.CompareAndSwapUint32(&t.Access, Changing, 0)
		return err
	}
	arch.StoreRelease32(&t.Access, access|unchecked)
	return nil
}

func weight(access uint32) syncblock.Weight {
	if access&LockedExclusive != 0 {
		return syncblock.Exclusive
	}
	return syncblock.Shared
}

// Unlock completes the operations to a rank and ends the epoch, even if it returns their error.
// Like Lock, it needs no pin.
//
//go:nosplit
func (c *Caller) Unlock(rank int) error {
	w := c.Window
	t := w.within(rank, Locked)
	if t == nil {
		return w.unlocked("Unlock", "Lock", rank)
	}
	access := atomic.LoadUint32(&t.Access)
	if atomic.LoadUint32(&t.FlushWork) != 0 || access&Unchecked != 0 || t.Control == nil {
		return c.unlock(rank)
	}
	lock := &t.Control.Lock
	if access == LockedExclusive {
		// Nobody else changes Completions now, so a failure means a second Unlock.
		ticket := t.Ticket
		arch.StoreRelease32(&t.Access, 0)
		if !atomic.CompareAndSwapUint32(&lock.Completions, ticket, ticket+uint32(syncblock.Exclusive)) {
			return w.unlocked("Unlock", "Lock", rank)
		}
	} else if atomic.CompareAndSwapUint32(&t.Access, LockedShared, 0) {
		atomic.AddUint32(&lock.Completions, uint32(syncblock.Shared))
	} else {
		return w.unlocked("Unlock", "Lock", rank)
	}
	if atomic.LoadUint32(&lock.Sleepers) != 0 {
		w.pins.Add(1)
		lock.Wake()
		w.unpin()
	}
	return nil
}

func (c *Caller) unlock(rank int) error {
	w, t := c.Window, &c.Targets[rank]
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	access := atomic.LoadUint32(&t.Access)
	if access&Locked == 0 || !atomic.CompareAndSwapUint32(&t.Access, access, 0) {
		return w.unlocked("Unlock", "Lock", rank)
	}
	return firstError(c.release(t, access), w.lossError())
}

func (w *Window) unlocked(call, opener string, rank int) error {
	if t, err := w.target(rank); t == nil {
		return err
	}
	return rmaerr.New(rmaerr.ErrEpoch, "%s of rank %d without %s", call, rank, opener)
}

// release completes a target's operations, and gives back its lock.
func (w *Window) release(t *Target, access uint32) error {
	if access&Unchecked != 0 {
		arch.Fence()
		return t.Flush()
	}
	if t.Control != nil {
		err := t.Flush()
		t.Control.Lock.Release(weight(access))
		return err
	}
	// The agent serves in order, so both requests share one round trip.
	unlocking := new(wire.Call)
	if err := t.Agent().Start(unlocking, w.header(wire.Unlock, uint64(weight(access))), nil, nil); err != nil {
		return err
	}
	return firstError(t.Flush(), t.Agent().Wait(unlocking))
}

func (c *Caller) release(t *Target, access uint32) error {
	w := c.Window
	if c.ctx == nil || !t.Pending() && (access&Unchecked != 0 || t.mapped()) {
		return w.release(t, access)
	}
	return c.orBreak(func() error { return w.release(t, access) })
}

// LockAll opens a shared access epoch to every rank.
func (c *Caller) LockAll(unchecked bool) error {
	w, access := c.Window, uncheckedIf(unchecked)
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	if err := w.beginEpoch("LockAll"); err != nil {
		return err
	}
	// Ascending, so that callers cannot block each other through queued exclusive requests.
	for rank := range w.Targets {
		if err := c.acquire(&w.Targets[rank], access, syncblock.Queueing); err != nil {
			if !unchecked {
				w.giveBack(w.Targets[:rank])
			}
			atomic.StoreUint32(&w.Epoch, 0)
			return err
		}
	}
	arch.StoreRelease32(&w.Epoch, LockedAll|access)
	return nil
}

// UnlockAll is Unlock for LockAll.
func (c *Caller) UnlockAll() error {
	w := c.Window
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	old := atomic.LoadUint32(&w.Epoch)
	if old&LockedAll == 0 || !atomic.CompareAndSwapUint32(&w.Epoch, old, 0) {
		return w.unopened("UnlockAll", "LockAll")
	}
	if old&Unchecked != 0 {
		arch.Fence()
		return c.completeQueued()
	}
	err := c.completeQueued()
	for rank := range w.Targets {
		err = firstError(err, c.release(&w.Targets[rank], old)) // a release is a barrier
	}
	return err
}

// Flush completes the operations to a rank, there and here.
//
// Ordering: a mapped operation is plain accesses, which only a full barrier keeps ahead
// of a later load. A queued one precedes the agent's reply, which the socket's locks order.
func (c *Caller) Flush(rank int) error {
	w := c.Window
	arch.Fence() // first, so that the checks overlap with the next operation's
	if t := w.within(rank, Passive); t == nil || atomic.LoadUint32(&t.FlushWork) != 0 {
		return c.flush("Flush", rank, (*route.Target).Flush)
	}
	return nil
}

// FlushLocal completes the operations to a rank here: their results have arrived.
func (c *Caller) FlushLocal(rank int) error {
	w := c.Window
	arch.FenceLoads() // a mapped get is plain loads, which a later access could pass
	if t := w.within(rank, Passive); t == nil || atomic.LoadUint32(&t.FlushWork) != 0 {
		return c.flush("FlushLocal", rank, (*route.Target).FlushLocal)
	}
	return nil
}

func (c *Caller) flush(call string, rank int, complete func(*route.Target) error) error {
	w := c.Window
	t := w.within(rank, Passive)
	if t == nil {
		return w.unlocked(call, "Lock or LockAll", rank)
	}
	if c.ctx != nil && t.Pending() {
		return firstError(c.orBreak(func() error { return complete(&t.Target) }), w.lossError())
	}
	return firstError(complete(&t.Target), w.lossError())
}

// FlushAll is Flush for every rank.
func (c *Caller) FlushAll() error {
	w := c.Window
	if !w.anyFlushable() {
		return w.unopened("FlushAll", "Lock or LockAll")
	}
	arch.Fence()
	return c.completeQueued()
}

// FlushLocalAll is FlushLocal for every rank.
func (c *Caller) FlushLocalAll() error {
	w := c.Window
	arch.FenceLoads()
	if !w.anyFlushable() {
		return w.unopened("FlushLocalAll", "Lock or LockAll")
	}
	if c.ctx != nil && atomic.LoadUint32(&w.FlushWork) != 0 {
		return c.orBreak(w.completeQueuedLocally)
	}
	return w.completeQueuedLocally()
}

func (w *Window) completeQueuedLocally() (err error) {
	for rank := 0; atomic.LoadUint32(&w.FlushWork) != 0 && rank < len(w.Targets); rank++ {
		err = firstError(err, w.Targets[rank].FlushLocal())
	}
	return firstError(err, w.lossError())
}

func (w *Window) anyFlushable() bool {
	for rank := range w.Targets {
		if w.within(rank, Passive) != nil {
			return true
		}
	}
	return false
}

// completeAll completes every operation of this rank, in one round trip.
func (w *Window) completeAll() error {
	arch.Fence()
	return w.completeQueued()
}

func (c *Caller) completeQueued() error {
	switch {
	case atomic.LoadUint32(&c.FlushWork) == 0:
		return nil
	case c.ctx == nil:
		return c.Window.completeQueued()
	}
	return c.orBreak(c.Window.completeQueued)
}

func (w *Window) completeQueued() (err error) {
	if atomic.LoadUint32(&w.FlushWork) == 0 {
		return nil
	}
	flushes := make([]route.Flushing, 0, 8)
	for rank := range w.Targets {
		if t := &w.Targets[rank]; t.Pending() {
			flushes = append(flushes, t.StartFlush())
		}
	}
	for _, flushing := range flushes {
		err = firstError(err, flushing.Wait())
	}
	return firstError(w.lossError(), err)
}

// Sync orders this rank's plain loads and stores with other ranks' operations.
// It reports a lost rank, so that a polling loop ends.
func (w *Window) Sync() error {
	arch.Fence()
	return firstError(w.Live(), w.lossError())
}
