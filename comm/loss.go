package comm

import (
	"errors"

	"github.com/shmrma/shmrma/internal/node"
)

// A communicator is a loss.Group whose barriers are its collectives.

// open makes the communicator known to the agent, with the members that this process has met so far.
func (s *communicator) open() {
	members := make([]*node.Peer, s.group.Size())
	for rank := range members {
		members[rank] = s.peer(rank)
	}
	job.losses.Open(s.losses, members)
	job.stalls.Add(s.channel, members, &s.collectives)
}

// FirstFailing implements loss.Owner. No rank can have finished a collective that this one has not begun.
func (s *communicator) FirstFailing(int) uint64 { return s.collectives.Begun.Load() + 1 }

// IsPartner implements loss.Owner.
func (s *communicator) IsPartner(rank int) bool { return s.partners[rank].Load() }

// Interrupt implements loss.Owner.
func (*communicator) Interrupt() { job.mailbox.Interrupt() }

// Err implements mailbox.Limit: it is the reason to give up the collective under way.
func (s *communicator) Err() error { return s.losses.BarrierErr(s.collectives.Begun.Load()) }

// preferFirstLoss keeps the blame from a rank that has told of a loss and then exited.
func (s *communicator) preferFirstLoss(err error) error {
	if first := s.losses.First(); first != nil && errors.Is(err, ErrPeerLost) {
		return first
	}
	return err
}

// fail tells the other ranks that this one will not finish a collective, nor any later one.
func (s *communicator) fail(cause error, collective uint64) {
	lost, named := errors.AsType[*PeerError](cause)
	if !named {
		lost = &PeerError{Rank: job.rank, Cause: cause}
	}
	s.losses.Break(lost, collective)
}
