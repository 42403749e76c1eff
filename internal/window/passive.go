package window

import (
	"sync/atomic"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/epoch"
	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/route"
	"github.com/shmrma/shmrma/internal/wire"
)

// Lock opens an access epoch to one rank. access is LockedShared or LockedExclusive.
// A caller that vouches that no lock conflicts may have it unchecked.
func (w *Window) Lock(access uint32, rank int, unchecked bool) error {
	if access != LockedExclusive && access != LockedShared {
		return fault.New(fault.ErrArgument, "the lock type %d is neither Shared nor Exclusive", access)
	}
	targets := w.Targets
	if unchecked || uint(rank) >= uint(len(targets)) || atomic.LoadUint32(&w.Epoch) != Locking {
		return w.lock(access|uncheckedIf(unchecked), rank)
	}
	t := &targets[rank]
	if atomic.LoadUint32(&t.Access)|atomic.LoadUint32(&t.Attention) != 0 || !t.Connected() || t.Control == nil {
		return w.lock(access, rank)
	}
	lock, weight := &t.Control.Lock, weight(access)
	ticket := lock.Request(weight)
	if !lock.Granted(weight, ticket) {
		if err := lock.Await(weight, ticket, w.Watch); err != nil {
			return err
		}
	}
	if access == LockedExclusive {
		// The lock itself keeps other goroutines from these words.
		t.Ticket = ticket
		arch.StoreRelease32(&t.Access, access)
	} else if !atomic.CompareAndSwapUint32(&t.Access, 0, access) {
		lock.Release(weight)
		return lockedAlready(rank)
	}
	return nil
}

func uncheckedIf(unchecked bool) uint32 {
	if unchecked {
		return Unchecked
	}
	return 0
}

func lockedAlready(rank int) error {
	return fault.New(fault.ErrEpoch, "Lock of rank %d, which this rank has locked already", rank)
}

func (w *Window) lock(access uint32, rank int) error {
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
	if err = w.acquire(t, access); err != nil {
		access = 0
	}
	atomic.StoreUint32(&t.Access, access)
	return err
}

func weight(access uint32) epoch.Weight {
	if access&LockedExclusive != 0 {
		return epoch.Exclusive
	}
	return epoch.Shared
}

func (w *Window) acquire(t *Target, access uint32) error {
	if err := w.lossError(); err != nil || access&Unchecked != 0 {
		return err
	}
	link, err := t.Connect()
	if err != nil {
		return err
	}
	if t.Control == nil {
		return link.Agent.Do(new(wire.Call), w.header(wire.Lock, uint64(weight(access))), nil)
	}
	lock := &t.Control.Lock
	ticket := lock.Request(weight(access))
	if !lock.Granted(weight(access), ticket) {
		err = lock.Await(weight(access), ticket, w.Watch)
	}
	t.Ticket = ticket
	return err
}

// Unlock completes the operations to a rank and ends the epoch, even if it returns their error.
func (w *Window) Unlock(rank int) error {
	t := w.within(rank, Locked)
	if t == nil {
		return w.unlocked("Unlock", "Lock", rank)
	}
	access := atomic.LoadUint32(&t.Access)
	if access == LockedExclusive && atomic.LoadUint32(&t.Attention) == 0 && t.Control != nil {
		// Nobody else changes Completions now, so a failure means a second Unlock.
		lock, ticket := &t.Control.Lock, t.Ticket
		arch.StoreRelease32(&t.Access, 0)
		if !atomic.CompareAndSwapUint32(&lock.Completions, ticket, ticket+uint32(epoch.Exclusive)) {
			return w.unlocked("Unlock", "Lock", rank)
		}
		if atomic.LoadUint32(&lock.Sleepers) != 0 {
			lock.Wake()
		}
		return nil
	}
	if access&Locked == 0 || !atomic.CompareAndSwapUint32(&t.Access, access, 0) {
		return w.unlocked("Unlock", "Lock", rank)
	}
	if access == LockedShared && atomic.LoadUint32(&t.Attention) == 0 && t.Control != nil {
		t.Control.Lock.Release(epoch.Shared)
		return nil
	}
	return firstError(w.release(t, access), w.lossError())
}

func (w *Window) unlocked(call, opener string, rank int) error {
	if t, err := w.target(rank); t == nil {
		return err
	}
	return fault.New(fault.ErrEpoch, "%s of rank %d without %s", call, rank, opener)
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

// LockAll opens a shared access epoch to every rank.
func (w *Window) LockAll(unchecked bool) error {
	access := uncheckedIf(unchecked)
	if err := w.beginEpoch("LockAll"); err != nil {
		return err
	}
	// Ascending, so that callers cannot block each other through queued exclusive requests.
	for rank := range w.Targets {
		if err := w.acquire(&w.Targets[rank], access); err != nil {
			_ = w.releaseAll(rank, access) // the first error is the cause
			atomic.StoreUint32(&w.Epoch, 0)
			return err
		}
	}
	atomic.StoreUint32(&w.Epoch, LockedAll|access)
	return nil
}

// UnlockAll is Unlock for LockAll.
func (w *Window) UnlockAll() error {
	old := atomic.LoadUint32(&w.Epoch)
	if old&LockedAll == 0 || !atomic.CompareAndSwapUint32(&w.Epoch, old, 0) {
		return w.unopened("UnlockAll", "LockAll")
	}
	if old&Unchecked != 0 {
		return w.completeAll()
	}
	return firstError(w.completeQueued(), w.releaseAll(len(w.Targets), old)) // a release is a barrier
}

func (w *Window) releaseAll(ranks int, access uint32) (err error) {
	for rank := 0; rank < ranks && access&Unchecked == 0; rank++ {
		err = firstError(err, w.release(&w.Targets[rank], access))
	}
	return err
}

// Flush completes the operations to a rank, there and here.
//
// Ordering: a mapped operation is plain accesses, which only a full barrier keeps ahead
// of a later load. A queued one precedes the agent's reply, which the socket's locks order.
func (w *Window) Flush(rank int) error {
	arch.Fence() // first, so that the checks overlap with the next operation's
	if t := w.within(rank, Passive); t == nil || atomic.LoadUint32(&t.Attention) != 0 {
		return w.flush("Flush", rank, (*route.Target).Flush)
	}
	return nil
}

// FlushLocal completes the operations to a rank here: their results have arrived.
func (w *Window) FlushLocal(rank int) error {
	arch.FenceLoads() // a mapped get is plain loads, which a later access could pass
	if t := w.within(rank, Passive); t == nil || atomic.LoadUint32(&t.Attention) != 0 {
		return w.flush("FlushLocal", rank, (*route.Target).FlushLocal)
	}
	return nil
}

func (w *Window) flush(call string, rank int, complete func(*route.Target) error) error {
	t := w.within(rank, Passive)
	if t == nil {
		return w.unlocked(call, "Lock or LockAll", rank)
	}
	return firstError(complete(&t.Target), w.lossError())
}

// FlushAll is Flush for every rank.
func (w *Window) FlushAll() error {
	if !w.anyFlushable() {
		return w.unopened("FlushAll", "Lock or LockAll")
	}
	return w.completeAll()
}

// FlushLocalAll is FlushLocal for every rank.
func (w *Window) FlushLocalAll() error {
	arch.FenceLoads()
	if !w.anyFlushable() {
		return w.unopened("FlushLocalAll", "Lock or LockAll")
	}
	return w.completeQueuedLocally()
}

func (w *Window) completeQueuedLocally() (err error) {
	for rank := 0; atomic.LoadUint32(&w.Attention) != 0 && rank < len(w.Targets); rank++ {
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

func (w *Window) completeQueued() (err error) {
	if atomic.LoadUint32(&w.Attention) == 0 {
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
