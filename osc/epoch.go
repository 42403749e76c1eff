package osc

import (
	"context"

	"github.com/shmrma/shmrma/internal/window"
)

// An Assertion is a promise about the program, as in MPI.
type Assertion uint8

// The assertions. NoCheck and NoSucceed save work; the engine has no work that the others would save.
const (
	NoCheck   Assertion = 1 << iota // Lock, LockAll: no conflicting lock is held or asked for, so none is taken
	NoStore                         // Fence: this rank has not stored to its memory since the last one
	NoPut                           // Fence: no rank updates this rank's memory before the next one
	NoPrecede                       // Fence: it completes no operation
	NoSucceed                       // Fence: it opens no epoch
)

// union is small enough to leave its callers inlined.
func union(assertions []Assertion) (all Assertion) {
	for _, assertion := range assertions {
		all |= assertion
	}
	return
}

// Fence is collective. It completes the operations of all ranks, and opens an epoch
// in which each may access every other.
func (w *Window) Fence(assertions ...Assertion) error {
	return w.engine.Fence(union(assertions)&NoSucceed != 0)
}

// Post opens this rank's memory to the given ranks, which call [Window.Start]. It does
// not wait. The group may be empty.
func (w *Window) Post(ranks []int) error { return w.engine.Post(ranks) }

// Start opens an access epoch to the given ranks, once each has called [Window.Post]
// for this one. So a rank that is both origin and target posts first.
func (w *Window) Start(ranks []int) error { return w.engine.Start(ranks) }

// Complete completes this rank's operations, and ends the epoch of [Window.Start].
func (w *Window) Complete() error { return w.engine.Complete() }

// Wait ends the epoch of [Window.Post], once each rank of its group has called
// [Window.Complete]. If ctx ends first, it returns the cause and the epoch stays open.
func (w *Window) Wait(ctx context.Context) error { return w.engine.Wait(ctx) }

// Test is [Window.Wait] if that would return at once, and reports whether it was.
func (w *Window) Test() (bool, error) { return w.engine.Test() }

// A LockType says whom a lock keeps out.
type LockType uint32

// The types of lock.
const (
	Shared    LockType = window.LockedShared    // holders of an exclusive lock
	Exclusive LockType = window.LockedExclusive // all other holders
)

// Lock opens an access epoch to one rank, which need not take part. It returns with
// the lock held. Locks are granted in the order of their requests, so none starves.
func (w *Window) Lock(kind LockType, rank int, assertions ...Assertion) error {
	return w.engine.Lock(uint32(kind), rank, union(assertions)&NoCheck != 0)
}

// TryLock is [Window.Lock] if that would wait for no other rank's lock or earlier request,
// and reports whether it was. It takes one round trip if the rank is on another node.
func (w *Window) TryLock(kind LockType, rank int) (bool, error) {
	return w.engine.TryLock(uint32(kind), rank)
}

// Unlock completes the operations to a rank, and ends the epoch of [Window.Lock].
func (w *Window) Unlock(rank int) error { return w.engine.Unlock(rank) }

// LockAll takes a shared lock on every rank. It is not collective.
func (w *Window) LockAll(assertions ...Assertion) error {
	return w.engine.LockAll(union(assertions)&NoCheck != 0)
}

// UnlockAll completes all operations, and ends the epoch of [Window.LockAll].
func (w *Window) UnlockAll() error { return w.engine.UnlockAll() }

// Flush completes the operations to a locked rank, both here and there.
func (w *Window) Flush(rank int) error { return w.engine.Flush(rank) }

// FlushLocal completes the operations to a locked rank here: their results have arrived.
func (w *Window) FlushLocal(rank int) error { return w.engine.FlushLocal(rank) }

// FlushAll is [Window.Flush] for every rank.
func (w *Window) FlushAll() error { return w.engine.FlushAll() }

// FlushLocalAll is [Window.FlushLocal] for every rank.
func (w *Window) FlushLocalAll() error { return w.engine.FlushLocalAll() }

// Sync is a memory barrier for plain loads and stores to window memory. It needs no
// epoch. It reports a lost rank, so that a loop which polls memory can end.
func (w *Window) Sync() error { return w.engine.Sync() }
