package comm

import (
	"context"
	"fmt"
	"slices"

	"github.com/shmrma/shmrma/internal/meeting"
	"github.com/shmrma/shmrma/internal/node"
)

// ErrNameInUse is the error of [Listen] at a name that has a listener.
var ErrNameInUse = meeting.ErrNameInUse

// A Listener holds a name at which separately started programs can meet this one.
// It is safe for concurrent use.
type Listener struct{ listener *meeting.Listener }

// Listen takes a name of 1 to 96 bytes, which all processes of this machine and network
// namespace can see. It is no file, and is free again however this process ends.
// Listen calls [Init], and is otherwise not collective.
//
// Only processes of this user, and of the given user IDs, may join. List only users whom you
// would let run this program as you: a process that has joined can read and write all of
// this one's shared memory, in whichever window, for as long as it lives.
func Listen(name string, users ...int) (*Listener, error) {
	if _, err := Init(); err != nil {
		return nil, err
	}
	listener, err := meeting.Listen(job.node, name, users)
	if err != nil {
		return nil, err
	}
	return &Listener{listener}, nil
}

// Accept waits for a process to [Dial], and returns a communicator in which the caller is
// rank 0 and that process rank 1. Its loss affects no communicator or window that it is not
// part of. Once it has ended, and those have been freed, nothing of it remains.
//
// The error matches the cause of ctx, or [net.ErrClosed] after [Listener.Close].
func (l *Listener) Accept(ctx context.Context) (*Comm, error) {
	if l == nil || l.listener == nil {
		return nil, fmt.Errorf("%w: a nil or zero Listener", ErrArgument)
	}
	met, err := l.listener.Accept(ctx)
	if err != nil {
		return nil, err
	}
	return pair(met, meeting.ListenerRank), nil
}

// Close frees the name, and ends calls of Accept. Communicators that it has returned keep working.
func (l *Listener) Close() error {
	if l == nil || l.listener == nil {
		return fmt.Errorf("%w: a nil or zero Listener", ErrArgument)
	}
	return l.listener.Close()
}

// Dial waits until another process listens at name and accepts this one, or ctx ends. It returns a
// communicator in which that process is rank 0 and the caller rank 1. Dial calls [Init], and
// is otherwise not collective.
//
// The listener must belong to this user or to one of the given user IDs, since it gets the same
// access as it gives; see [Listen]. If either refuses the other, the error matches [os.ErrPermission].
func Dial(ctx context.Context, name string, users ...int) (*Comm, error) {
	if _, err := InitContext(ctx); err != nil {
		return nil, fmt.Errorf("dialing %q: %w", name, err)
	}
	met, err := meeting.Dial(ctx, job.node, name, users)
	if err != nil {
		return nil, err
	}
	return pair(met, meeting.DialerRank), nil
}

// pair returns the communicator of a meeting, which takes over the hold on its peer, and is the group expected.
func pair(met meeting.Meeting, rank int) *Comm {
	members := make([]int, 2)
	members[rank], members[1-rank] = job.rank, memberOf(met.Peer)
	s := newCommunicator(Group{members}, met.ID)
	s.partner = met.Peer
	s.planBarrier()
	s.open()
	job.losses.EndExpect()
	return &Comm{state: s}
}

// memberOf returns a process's number in groups. Those of other jobs come after the world's ranks.
func memberOf(peer *node.Peer) int {
	// Met does not tell, since a window on a program's own communicator admits strangers too.
	if rank := slices.Index(job.peers, peer); rank >= 0 {
		return rank
	}
	return len(job.peers) + peer.Serial()
}

func (s *communicator) peer(rank int) *node.Peer {
	if member := s.group.members[rank]; member < len(job.peers) {
		return job.peers[member]
	}
	return s.partner
}

// inheritPartner makes a child of a meeting's communicator one too, if it has both ranks.
func (s *communicator) inheritPartner(parent *communicator) {
	if parent.partner != nil && s.group.Size() == 2 {
		s.partner = parent.partner
		s.partner.Hold()
	}
}

// part tells the partner, which may outlive this meeting by far, not to wait for this process.
func (s *communicator) part() {
	s.link(1 - s.rank).Close(s.channel)
	s.partner.Release()
}
