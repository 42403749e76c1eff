package comm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/mailbox"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// A call describes a collective call by all that must be equal on its ranks.
type call struct {
	Length int // in bytes; where lengths may differ, the shape of an element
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
	reduceCall
	broadcastCall
	gatherCall
	typedAllgatherCall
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
	case reduceCall:
		return fmt.Sprintf("Reduce of %d bytes of %v by %v to rank %d", c.Length, c.Kind, c.Op, c.Root)
	case broadcastCall:
		return fmt.Sprintf("Broadcast of %v from rank %d", shape(c.Length), c.Root)
	case gatherCall:
		return fmt.Sprintf("Gather of %v to rank %d", shape(c.Length), c.Root)
	case typedAllgatherCall:
		return fmt.Sprintf("Allgather of %v", shape(c.Length))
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
	return rmaerr.New(ErrMismatch, "this rank called %v, and rank %d called %v", v.own, v.dissenter, v.other)
}

// begin starts a phase, in which at most one message or transfer goes from any rank to any other.
func (s *communicator) begin(own call) view {
	s.sequence++
	return view{own: own, dissenter: Undefined}
}

func (s *communicator) send(v *view, to int, data []byte) error {
	var note mailbox.Note
	copy(wire.Bytes(&note), wire.Bytes(v))
	return s.post(to, 0, note, data)
}

func (s *communicator) receive(v *view, from int, into []byte) error {
	note, err := s.take(from, 0, into)
	if err != nil {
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

// sendStep and receiveStep carry the messages of a transfer, whose ranks have agreed already.
func (s *communicator) sendStep(to, step int, data []byte) error {
	return s.post(to, step, mailbox.Note{}, data)
}

func (s *communicator) receiveStep(from, step int, into []byte) error {
	_, err := s.take(from, step, into)
	return err
}

// post fails after a loss. So no later collective succeeds, even if the lost rank has done its part.
func (s *communicator) post(to, step int, note mailbox.Note, data []byte) error {
	if s.broken = s.Err(); s.broken != nil {
		return s.broken
	}
	s.broken = s.preferFirstLoss(s.outbox.SendContext(s.ctx, s.link(to), s.tag(step), note, data))
	return s.broken
}

func (s *communicator) take(from, step int, into []byte) (note mailbox.Note, err error) {
	note, err = s.link(from).ReceiveContext(s.ctx, s.tag(step), into, s)
	s.broken = s.preferFirstLoss(err)
	return note, s.broken
}

// tag lets steps wrap around, since only a few are under way at once.
func (s *communicator) tag(step int) mailbox.Tag {
	return mailbox.Tag{Channel: s.channel, Sequence: s.sequence<<16 | uint64(uint16(step))}
}

func (s *communicator) link(rank int) *mailbox.Link {
	if s.links[rank] == nil {
		s.links[rank] = job.mailbox.With(s.peer(rank))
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
	if c.ctx != nil {
		return s.runUntil(c.ctx, steps)
	}
	return s.run(steps)
}

func (s *communicator) run(steps func(*communicator) error) error {
	if s.broken != nil {
		return s.broken
	}
	number := s.collectives.Begun.Add(1)
	s.collectives.Underway.Store(number)
	err := steps(s)
	s.collectives.Underway.Store(0)
	if len(s.scratch) > largestKeptScratch {
		s.scratch = nil
	}
	if s.broken == nil {
		s.broken = s.outbox.SettleContext(s.ctx)
	}
	if s.broken != nil {
		s.fail(s.broken, number)
		return cmp.Or(err, s.broken)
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
