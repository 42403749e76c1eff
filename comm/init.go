package comm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/launch/join"
	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/mailbox"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/pmi"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/stall"
	"github.com/shmrma/shmrma/internal/wire"
)

// The channels of the permanent communicators.
const worldChannel, selfChannel = 0, 1

// job is this process's job. Only Init writes its plain fields.
var job process

type process struct {
	rank        int
	node        *node.Node
	peers       []*node.Peer // by rank in the world
	world, self *Comm

	mailbox *mailbox.Mailbox
	losses  *loss.Tracker
	stalls  *stall.Detector

	joined  atomic.Bool // Init has succeeded
	aborted atomic.Bool // another rank has called Abort
}

var initialize = sync.OnceValue(func() error {
	err := job.join()
	if gone, ok := errors.AsType[*pmi.GoneError](err); ok {
		return &PeerError{Rank: gone.Rank, Cause: errors.New("it left before the job had started")}
	}
	return err
})

// Init joins the job that this process was started in, and returns the world:
// the communicator of all its ranks. A program that was started alone is a world
// of one. The first call is collective, and later ones return the same result.
// There is nothing to finalize; a rank may exit once no other needs it.
func Init() (*Comm, error) {
	if err := initialize(); err != nil {
		return nil, err
	}
	return job.world, nil
}

// Self returns the communicator of the calling rank alone. It calls [Init].
func Self() (*Comm, error) {
	if err := initialize(); err != nil {
		return nil, err
	}
	return job.self, nil
}

// join meets a logarithmic number of ranks through the launcher, and the rest through those.
func (p *process) join() error {
	config, invalid := settings.Load()
	member, err := join.Job(config.Rendezvous)
	if err != nil {
		return cmp.Or(invalid, err)
	}
	defer member.Close() // after a failure too, which is how the others learn of it
	p.rank, p.peers = member.Rank, make([]*node.Peer, member.Size)
	if p.node, err = node.Start(p.rank); err != nil {
		return err
	}
	p.peers[p.rank] = p.node.Self
	p.mailbox, p.losses, p.stalls = mailbox.On(p.node), loss.On(p.node), stall.On(p.node)
	p.node.Open(wire.JobObject, p)
	p.losses.Expect()
	defer p.losses.EndExpect()
	if p.rank == 0 && (config.Report || config.ReportJSON != "") {
		fmt.Fprintln(os.Stderr, "shmrma: only MPI programs give a report; in a Go program, SHMRMA_VERBOSE=1 shows windows, routes and adoptions")
	}
	if err := p.meetNeighbours(member); err != nil {
		return err
	}
	everyone := make([]int, member.Size)
	for rank := range everyone {
		everyone[rank] = rank
	}
	p.world = &Comm{state: newCommunicator(Group{everyone}, worldChannel)}
	p.self = &Comm{state: newCommunicator(Group{[]int{p.rank}}, selfChannel)}
	p.world.state.open()
	p.self.state.open()
	err = p.world.collective(p.meetEveryone)
	p.joined.Store(err == nil)
	return err
}

func (p *process) meetNeighbours(member join.Member) error {
	ranks := neighbours(member.Rank, member.Size)
	endpoints, err := exchange(member, p.node.Endpoint, ranks)
	if err != nil {
		return err
	}
	for i, rank := range ranks {
		if err := wire.CheckVersion(endpoints[i].Version); err != nil {
			return err
		}
		p.peers[rank] = p.node.Admit(endpoints[i])
	}
	address, err := p.listenIfNeeded()
	if err != nil {
		return err
	}
	// This also tells each neighbour that it has been admitted.
	addresses, err := exchange(member, address, ranks)
	for i := range addresses {
		p.peers[ranks[i]].Locate(addresses[i])
	}
	return err
}

func (p *process) meetEveryone(world *communicator) error {
	endpoints := make([]node.Endpoint, len(p.peers))
	if err := world.allgather(call{Name: allgatherCall}, nil, wire.Bytes(&p.node.Endpoint), wire.SliceBytes(endpoints)); err != nil {
		return err
	}
	for rank, endpoint := range endpoints {
		p.peers[rank] = p.node.Admit(endpoint)
	}
	world.open() // again, now that any rank may bring news
	address, err := p.listenIfNeeded()
	if err != nil {
		world.broken = err
		return err
	}
	addresses := make([]node.Address, len(p.peers))
	if err := world.allgather(call{Name: allgatherCall}, nil, wire.Bytes(&address), wire.SliceBytes(addresses)); err != nil {
		return err
	}
	for rank, peer := range p.peers {
		peer.Locate(addresses[rank])
	}
	world.planBarrier()
	return nil
}

func (p *process) listenIfNeeded() (node.Address, error) {
	if slices.ContainsFunc(p.peers, func(peer *node.Peer) bool { return peer != nil && !peer.Local() }) {
		return p.node.Listen()
	}
	return node.Address{}, nil
}

func (p *process) isLocal(member int) bool { return member >= len(p.peers) || p.peers[member].Local() }

func exchange[T any](board join.Board, own T, ranks []int) ([]T, error) {
	values, err := board.Exchange(wire.Bytes(&own), ranks)
	if err != nil {
		return nil, err
	}
	theirs := make([]T, len(ranks))
	for i, value := range values {
		if len(value) != len(wire.Bytes(&own)) {
			return nil, rmaerr.New(rmaerr.ErrProtocol, "rank %d describes itself in %d bytes, not %d; run one build of shmrma on all ranks", ranks[i], len(value), len(wire.Bytes(&own)))
		}
		copy(wire.Bytes(&theirs[i]), value)
	}
	return theirs, nil
}
