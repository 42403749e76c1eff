// Package loss is how the members of a window or of a communicator learn that one of them is lost.
//
// Both are a Group, whose members pass numbered barriers: a window's fences, or a communicator's
// collectives. A rank may exit as soon as it has passed its last, while others are still in it.
// So a loss has two parts, the rank to blame and the first barrier that fails, and one message carries both.
//
//  1. A member that sees a loss, or hears of one, blames it unless the group has had one before.
//  2. If the barrier is earlier than any that it has told of, it tells its neighbours: the members that are
//     a power of two away, and its partners, who may wait for it when all others have left. Those
//     that would take its exit for a loss need only the blame, so they are told once.
//  3. Only when they have answered, or after tellingTime, do its own calls fail. So if it
//     now exits, it is not blamed.
//  4. A death is a loss in every group of the process that has the dead rank, and they take steps 1 to 3
//     together. A rank that gets an error from one will not come to the next barrier of another.
//
// News is told once, and may reach a process that is still making the group. It is kept meanwhile.
package loss

import (
	"errors"
	"math"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// NoBarrier is the first failing barrier of a loss that is not known to fail any. Barriers count from 1.
const NoBarrier = math.MaxUint64

// An Owner is the window or communicator that a Group stands for.
type Owner interface {
	// FirstFailing returns the first barrier that a dead member is known not to have passed. It must not block.
	FirstFailing(rank int) uint64
	// IsPartner reports whether a member may wait for this one in a barrier. It must not block, and
	// may leave out those that are a power of two away.
	IsPartner(rank int) bool
	// Interrupt makes calls notice that Err or BarrierErr has changed.
	Interrupt()
}

// A Group is one process's record of the losses among some ranks. The zero Group has none.
type Group struct {
	// These are set before Tracker.Open.
	ID    uint64 // equal on all members
	Owner Owner
	// Watchful makes the end of any member a loss. Otherwise it takes a call that has waited for it in vain.
	Watchful bool

	tracker *Tracker
	first   atomic.Pointer[rmaerr.PeerError] // set in step 1
	failing atomic.Uint64                    // set in step 3: the first barrier that fails, or zero

	// The tracker's lock guards the rest.
	members []*node.Peer
	dead    int           // the rank that first names, if that has died, or else nobody
	told    uint64        // the earliest barrier of step 2, or zero
	round   chan struct{} // closed at the end of the latest step 3
}

const nobody = -1

// First returns the loss that has the blame, even if calls do not fail yet, or nil.
func (g *Group) First() *rmaerr.PeerError { return g.first.Load() }

// Err returns the loss that fails a wait outside any barrier.
func (g *Group) Err() error {
	if g.failing.Load() == 0 {
		return nil
	}
	return g.first.Load()
}

// BarrierErr returns the loss that fails a wait in this barrier.
func (g *Group) BarrierErr(barrier uint64) error {
	if failing := g.failing.Load(); failing == 0 || barrier < failing {
		return nil
	}
	return g.first.Load()
}

// Blame takes step 1 alone, and returns First.
func (g *Group) Blame(cause *rmaerr.PeerError) *rmaerr.PeerError {
	g.tracker.mu.Lock()
	defer g.tracker.mu.Unlock()
	g.blame(cause, nobody)
	return g.First()
}

func (g *Group) blame(cause *rmaerr.PeerError, dead int) {
	if g.first.CompareAndSwap(nil, cause) {
		g.dead = dead
	}
}

// Break fails the group from a barrier on, and returns once calls fail here. An earlier loss keeps the blame.
func (g *Group) Break(cause *rmaerr.PeerError, barrier uint64) {
	g.tracker.mu.Lock()
	dead := nobody
	for rank, peer := range g.members {
		if peer != nil && peer.Death() == cause {
			dead = rank
		}
	}
	round := g.tracker.learn(g, report{cause, dead, barrier})
	g.tracker.mu.Unlock()
	<-round
}

// Check is for a rank that has not begun this barrier, and is about to leave the group. It
// breaks the group if this process knows of a loss in it, though only an operation may have seen that.
// Otherwise the others could blame this rank for leaving. The members must not be changing.
func (g *Group) Check(barrier uint64) error {
	cause := g.First()
	for rank := 0; cause == nil && rank < len(g.members); rank++ {
		cause = g.members[rank].Death()
	}
	if cause == nil {
		return nil
	}
	g.Break(cause, barrier)
	return g.First()
}

type quitting struct{ error }

func (q quitting) Unwrap() error { return q.error }

// Quitting marks the cause of a loss in which the rank lives on, and has only left this group.
// Nobody waits for it, or for the survivors.
func Quitting(cause error) error { return quitting{cause} }

// HasQuit reports whether a loss has such a cause.
func HasQuit(loss *rmaerr.PeerError) bool {
	_, is := errors.AsType[quitting](loss)
	return is
}
