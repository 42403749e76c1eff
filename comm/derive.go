package comm

import (
	"cmp"
	"context"
	"slices"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// Dup returns a new communicator of the same ranks. It is collective.
func (c *Comm) Dup() (*Comm, error) {
	var dup *Comm
	err := c.collective(func(s *communicator) error {
		job.losses.Expect()
		defer job.losses.EndExpect()
		err := s.agree(call{Name: dupCall}, nil)
		if err == nil {
			dup = &Comm{state: s.derive(s.group, 0)}
		}
		return err
	})
	return dup, err
}

// A Request is an [Comm.Idup] in progress. It is safe for concurrent use.
type Request struct {
	dup  *communicator
	done chan struct{}
	err  error
}

// Idup is like [Comm.Dup], but returns at once, and c may be used meanwhile.
// The new handle may be copied straight away. Until the request's Wait or Test
// has reported completion, collectives on any copy fail with [ErrIncomplete];
// from then on, every copy works.
func (c *Comm) Idup() (*Comm, *Request, error) {
	r := &Request{done: make(chan struct{})}
	var parent, twin *communicator
	err := c.collective(func(s *communicator) error {
		// The twin takes this phase of s, and so meets whichever call the other ranks make.
		parent, twin = s, newCommunicator(s.group, s.channel)
		twin.sequence, twin.barrier, twin.partner, twin.losses = s.sequence, s.barrier, s.partner, s.losses
		twin.collectives.Begun.Store(s.collectives.Begun.Load() - 1)
		s.sequence++
		s.idups++
		r.dup = s.derive(s.group, 0)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	r.dup.stage.Store(incomplete)
	go func() {
		// News of the new communicator may have come too early. Then the parent's came before it, and fails this.
		if r.err = twin.run(func(s *communicator) error { return s.agree(call{Name: idupCall}, nil) }); r.err != nil {
			r.dup.broken = r.err // nobody else uses it while it is incomplete
			r.dup.fail(r.err, 1)
		}
		close(r.done)
		parent.mu.Lock()
		defer parent.mu.Unlock()
		parent.idups--
		parent.forgetIfUnused()
	}()
	return &Comm{state: r.dup}, r, nil
}

// Wait returns once all ranks have called Idup. If ctx ends first, it returns
// the context's error, and may be called again.
func (r *Request) Wait(ctx context.Context) error {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	if done, err := r.Test(); done {
		return err
	}
	return ctx.Err()
}

// Test reports whether the Idup is over, and if so how it went.
func (r *Request) Test() (done bool, err error) {
	if r == nil || r.dup == nil {
		return true, rmaerr.New(ErrArgument, "a request that Idup did not return")
	}
	select {
	case <-r.done:
		r.dup.stage.CompareAndSwap(incomplete, ready)
		return true, r.err
	default:
		return false, nil
	}
}

// Split returns a communicator of the ranks that pass the same color, ordered
// by key and then by their rank in c. A color is not negative, except that a
// rank which passes [Undefined] gets nil. It is collective.
func (c *Comm) Split(color, key int) (*Comm, error) {
	var invalid error
	if color < Undefined {
		invalid = rmaerr.New(ErrArgument, "color %d is negative and not Undefined", color)
	}
	return c.split(color, key, invalid)
}

// SplitShared returns a communicator of the ranks that can share memory with
// the caller, in the order that they have in c. It is collective.
func (c *Comm) SplitShared() (*Comm, error) {
	return c.Split(slices.IndexFunc(c.Group().members, job.isLocal), 0)
}

// Create returns a communicator of the members of group, which must be part of
// c; other ranks get nil. It is collective over c, whose ranks may pass
// different groups if these are disjoint.
func (c *Comm) Create(group Group) (*Comm, error) {
	var invalid error
	if strangers := group.Difference(c.Group()); strangers.Size() > 0 {
		invalid = rmaerr.New(ErrRank, "world ranks %v are in the group and not in the communicator", strangers.members)
	}
	color := Undefined
	if group.Rank() != Undefined {
		color = int(hash(wire.SliceBytes(group.RanksIn(c.Group()))) >> 1)
	}
	child, err := c.split(color, group.Rank(), invalid)
	if child != nil && !child.Group().Equal(group) {
		_ = child.Free() // it is valid
		return nil, rmaerr.New(ErrMismatch, "of world ranks %v, only %v passed that group to Create", group.members, child.Group().members)
	}
	return child, err
}

// A choice is what a rank tells the others in a split.
type choice struct{ color, key, rank int }

func (c *Comm) split(color, key int, invalid error) (*Comm, error) {
	var child *Comm
	err := c.collective(func(s *communicator) error {
		job.losses.Expect()
		defer job.losses.EndExpect()
		choices := make([]choice, s.group.Size())
		err := s.allgather(call{Name: splitCall}, invalid, wire.Bytes(&choice{color, key, s.rank}), wire.SliceBytes(choices))
		if err != nil {
			return err
		}
		choices = slices.DeleteFunc(choices, func(theirs choice) bool { return theirs.color != color })
		slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(a.key, b.key) })
		var group Group
		for _, theirs := range choices {
			group.members = append(group.members, s.group.members[theirs.rank])
		}
		if color != Undefined {
			child = &Comm{state: s.derive(group, color)}
		}
		return nil
	})
	return child, err
}
