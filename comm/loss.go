package comm

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// revokeTime is how long a failing collective waits for its neighbours to learn
// the cause, so that they do not blame this rank if it now exits.
const revokeTime = 500 * time.Millisecond

// A rank that gets an error from a window will not join the next collective, in
// which others may be waiting already. So a window's loss breaks each communicator
// that has the lost rank. That fails no call which could succeed: the lost rank
// cannot have finished a collective that this one has not begun.
var unfreed struct {
	sync.Mutex
	communicators map[*communicator]bool
	losses        map[int]*PeerError // by rank in the world
}

func (s *communicator) enrol() {
	unfreed.Lock()
	defer unfreed.Unlock()
	if unfreed.communicators == nil {
		unfreed.communicators, unfreed.losses = map[*communicator]bool{}, map[int]*PeerError{}
		job.node.OnReport(breakAllWith)
	}
	unfreed.communicators[s] = true
	for _, member := range s.group.members {
		if cause := unfreed.losses[member]; cause != nil && !s.spansJobs() {
			go s.abort(cause)
			return
		}
	}
}

func (s *communicator) withdraw() {
	unfreed.Lock()
	defer unfreed.Unlock()
	delete(unfreed.communicators, s)
}

func breakAllWith(cause *PeerError) {
	var aborts sync.WaitGroup
	defer aborts.Wait()
	unfreed.Lock()
	defer unfreed.Unlock()
	if unfreed.losses[cause.Rank] != nil {
		return
	}
	unfreed.losses[cause.Rank] = cause
	for s := range unfreed.communicators {
		if slices.Contains(s.group.members, cause.Rank) && !s.spansJobs() {
			aborts.Go(func() { s.abort(cause) })
		}
	}
}

// abort breaks the communicator, after the collective that is under way.
func (s *communicator) abort(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken == nil && s.stage.Load() != freed {
		s.broken = cause
		s.revoke()
	}
}

// revoke passes a failure on to every rank that could ever wait for this one.
// Those that do so fail in turn, and so it reaches all that depend on it.
func (s *communicator) revoke() {
	reason, ok := errors.AsType[*PeerError](s.broken)
	if !ok {
		reason = &PeerError{Rank: job.rank, Cause: s.broken}
	}
	var revocations sync.WaitGroup
	partners := neighbours(s.rank, s.group.Size())
	for _, step := range s.barrier {
		partners = append(partners, step.Rank)
	}
	for rank, link := range s.links {
		if link != nil { // the partners in a Gather may be anywhere
			partners = append(partners, rank)
		}
	}
	slices.Sort(partners)
	for _, rank := range slices.Compact(partners) {
		link := s.link(rank)
		revocations.Go(func() { link.Revoke(s.channel, reason) })
	}
	done := make(chan struct{})
	go func() {
		revocations.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(revokeTime):
	}
}
