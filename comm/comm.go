// Package comm gives a program its ranks, communicators, and collective operations.
//
// A program calls [Init] and is started by `shmrma run`, mpiexec, mpirun or srun,
// or it starts its own ranks with [Run]. Programs that were started separately
// meet by [Listen] and [Dial].
//
// All ranks of a communicator must make the same collective calls on it, in the
// same order. Different communicators may be used from different goroutines at
// once. Collectives carry data of any size. One that fails midway, because a rank
// is lost or a context ends, may leave anything in its result.
//
// If the ranks' arguments do not agree, the call fails on all of them, and the
// communicator stays usable. The same goes for ranks that call different
// collectives, unless one is a Barrier across NUMA nodes or hosts, which then hangs.
//
// If a rank dies, every collective that depends on it fails with a [*PeerError],
// and so does each later one on that communicator.
package comm

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/mailbox"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/pmi"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/stall"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/wire"
)

// Errors match one of these, by [errors.Is].
var (
	ErrInvalid    = errors.New("not a communicator")
	ErrFreed      = errors.New("the communicator has been freed")
	ErrIncomplete = errors.New("the Idup that makes this communicator is incomplete")
	ErrMismatch   = errors.New("the ranks disagree on a collective call")
	ErrArgument   = rmaerr.ErrArgument
	ErrRank       = rmaerr.ErrRank
	ErrPeerLost   = rmaerr.ErrPeerLost // a rank has ended, or its link is cut
	ErrLauncher   = pmi.ErrLauncher    // the job could not be joined
)

// A PeerError names a lost process by its rank in the world. It matches [ErrPeerLost].
// If the process is of another job, the text says who it was.
//
// Take it from an error with [errors.As] or [errors.AsType]. It is the same type as osc.PeerError:
//
//	type PeerError struct {
//		Rank  int   // in the world, or Undefined for a process of another job
//		Cause error // how the loss showed
//	}
//
//	func (*PeerError) Error() string
//	func (*PeerError) Is(target error) bool
//	func (*PeerError) Unwrap() error // returns Cause
type PeerError = rmaerr.PeerError

// Undefined is the rank of a process that is not a member, and the color by
// which a rank stays out of a [Comm.Split].
const Undefined = -1

// A Comm is a handle on a communicator: a group of ranks, with collectives that
// never mix with those of another. Copies of a Comm, or of a pointer to it, all
// stand for the same communicator.
type Comm struct {
	state *communicator
	ctx   context.Context // nil if it cannot end
}

// The stages in the life of a communicator.
const (
	ready int32 = iota
	incomplete
	freed
)

type communicator struct {
	group   Group
	rank    int
	channel uint64 // equal on all its ranks
	stage   atomic.Int32

	collectives stall.Collectives
	losses      *loss.Group
	partners    []atomic.Bool // by rank: those of its barrier, and of any Gather so far
	partner     *node.Peer    // the other rank, which it holds, if the two met at a name

	mu       sync.Mutex // held throughout a collective, and guards the rest
	sequence uint64     // counts the phases of collectives, equally on all ranks
	idups    int        // under way on this channel
	broken   error
	ctx      context.Context // of the collective under way, or nil
	outbox   mailbox.Outbox
	links    []*mailbox.Link // by rank, from first use
	barrier  []syncblock.Step
	scratch  []byte
	counts   []int  // by rank, of the last call whose lengths may differ
	lent     []byte // what a node-mate may be reading
	outgoing uint64 // see number
}

func newCommunicator(group Group, channel uint64) *communicator {
	s := &communicator{group: group, rank: group.Rank(), channel: channel, links: make([]*mailbox.Link, group.Size())}
	s.losses, s.partners = &loss.Group{ID: channel, Owner: s}, make([]atomic.Bool, group.Size())
	return s
}

// Rank returns the caller's rank, or [Undefined] if c is not a communicator.
func (c *Comm) Rank() int {
	if c == nil || c.state == nil {
		return Undefined
	}
	return c.state.rank
}

// Size returns the number of ranks, or 0 if c is not a communicator.
func (c *Comm) Size() int { return c.Group().Size() }

// Group returns the ranks, or the empty group if c is not a communicator.
func (c *Comm) Group() Group {
	if c == nil || c.state == nil {
		return Group{}
	}
	return c.state.group
}

// Free ends the communicator for this rank and all copies of its handle, without
// waiting for the other ranks. Windows made from it keep working. The world and
// [Self] cannot be freed.
func (c *Comm) Free() error {
	s, err := c.lock()
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	if c.state == job.world.state || c.state == job.self.state {
		return rmaerr.New(ErrArgument, "the world and Self cannot be freed")
	}
	s.stage.Store(freed)
	job.stalls.Remove(s.channel)
	s.scratch = nil
	s.forgetIfUnused()
	return nil
}

func (s *communicator) forgetIfUnused() {
	if s.stage.Load() != freed || s.idups > 0 {
		return
	}
	s.losses.Close()
	if s.partner != nil {
		s.part()
		return
	}
	for _, link := range s.links {
		if link != nil {
			link.Forget(s.channel)
		}
	}
}

// lock returns the communicator, locked, if it may be used.
func (c *Comm) lock() (*communicator, error) {
	if c == nil || c.state == nil {
		return nil, fmt.Errorf("%w: a nil or zero Comm", ErrInvalid)
	}
	s := c.state
	if s.stage.Load() == incomplete {
		return nil, fmt.Errorf("%w: call Wait or Test on its request first", ErrIncomplete)
	}
	s.mu.Lock()
	if s.stage.Load() == freed {
		s.mu.Unlock()
		return nil, ErrFreed
	}
	return s, nil
}

// derive makes a child of the current phase. Its channel is a hash of its ancestry, so that the ranks
// need no messages to agree on it, and an Idup has its handle at once.
func (s *communicator) derive(group Group, color int) *communicator {
	child := newCommunicator(group, hash(wire.Bytes(&[3]uint64{s.channel, s.sequence, uint64(color)})))
	child.inheritPartner(s)
	child.planBarrier()
	child.open()
	return child
}

func hash(data []byte) uint64 {
	sum := sha256.Sum256(data)
	return binary.LittleEndian.Uint64(sum[:])
}
