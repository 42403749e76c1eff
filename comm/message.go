package comm

import (
	"fmt"
	"slices"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/mailbox"
	"github.com/shmrma/shmrma/internal/wire"
)

// A call describes a collective call by all that must be equal on its ranks.
type call struct {
	Length int
	Root   int32
	Name   uint8
	Op     element.Op
	Kind   element.Kind
}

// The names of calls.
const (
	invalidCall uint8 = iota
	barrierCall
	allgatherCall
	bcastCall
	allreduceCall
	dupCall
	idupCall
	splitCall
)

func (c call) String() string {
	switch c.Name {
	case barrierCall:
		return "Barrier"
	case allgatherCall:
		return fmt.Sprintf("Allgather of %d bytes", c.Length)
	case bcastCall:
		return fmt.Sprintf("Bcast of %d bytes from rank %d", c.Length, c.Root)
	case allreduceCall:
		return fmt.Sprintf("Allreduce of %d bytes of %v by %v", c.Length, c.Kind, c.Op)
	case dupCall:
		return "Dup"
	case idupCall:
		return "Idup"
	case splitCall:
		return "Split"
	}
	return "a collective with invalid arguments"
}

// A view is what one rank knows about a phase of a collective. It travels with each message.
type view struct {
	own       call
	other     call  // a different call, if dissenter is not Undefined
	dissenter int64 // the rank that made it
}

func (v *view) err() error {
	if v.dissenter == Undefined {
		return nil
	}
	return fault.New(ErrMismatch, "this rank called %v, and rank %d called %v", v.own, v.dissenter, v.other)
}

// begin starts a phase, in which at most one message goes from any rank to any other.
func (s *communicator) begin(own call) view {
	s.sequence++
	return view{own: own, dissenter: Undefined}
}

func (s *communicator) send(v *view, to int, data []byte) error {
	var note mailbox.Note
	copy(wire.Bytes(&note), wire.Bytes(v))
	s.broken = s.outbox.Send(s.link(to), mailbox.Tag{Channel: s.channel, Sequence: s.sequence}, note, data)
	return s.broken
}

func (s *communicator) receive(v *view, from int, into []byte) error {
	note, err := s.link(from).Receive(mailbox.Tag{Channel: s.channel, Sequence: s.sequence}, into)
	if err != nil {
		s.broken = err
		return err
	}
	var theirs view
	copy(wire.Bytes(&theirs), wire.Bytes(&note))
	if theirs.own != v.own {
		v.other, v.dissenter = theirs.own, int64(from)
	} else if v.dissenter == Undefined {
		v.other, v.dissenter = theirs.other, theirs.dissenter
	}
	return nil
}

func (s *communicator) link(rank int) *mailbox.Link {
	if s.links[rank] == nil {
		s.links[rank] = mailbox.With(job.peers[s.group.members[rank]])
	}
	return s.links[rank]
}

// collective runs the steps of one collective call.
func (c *Comm) collective(steps func(*communicator) error) error {
	s, err := c.lock()
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	return s.run(steps)
}

func (s *communicator) run(steps func(*communicator) error) error {
	if s.broken != nil {
		return s.broken
	}
	err := steps(s)
	if len(s.scratch) > largestKeptScratch {
		s.scratch = nil
	}
	if s.broken != nil {
		s.revoke()
	} else {
		s.outbox.Settle()
	}
	return err
}

// neighbours returns the ranks that are a power of two away, in either direction.
func neighbours(rank, size int) (ranks []int) {
	for distance := 1; distance < size; distance *= 2 {
		ranks = append(ranks, (rank+distance)%size, (rank+size-distance)%size)
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}
