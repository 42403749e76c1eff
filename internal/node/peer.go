package node

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

var errEnded = errors.New("its process has ended")

// Peer is an admitted process. Each direction has its own connection, opened on first use.
type Peer struct {
	Endpoint
	node   *Node
	met    *otherJob // nil for a process of this job
	serial int

	dialing sync.Mutex
	link    atomic.Pointer[Link]
	address atomic.Pointer[Address]

	dropping atomic.Bool // it has been asked to drop pages, and has not answered

	admitting sync.Mutex // held while its entry in the arena is changed

	mu       sync.Mutex
	clientID uint32 // in this process's arena
	inbound  net.Conn
	cause    *rmaerr.PeerError                // set when the first connection ends
	lost     atomic.Pointer[rmaerr.PeerError] // set when the inbound one has too
	death    atomic.Pointer[rmaerr.PeerError] // see Death
	whenLost chan struct{}                    // closed once lost is set
}

// Local reports whether the peer shares this node.
func (p *Peer) Local() bool { return p.Host == p.node.Endpoint.Host }

// Locate records where a peer on another node listens.
func (p *Peer) Locate(address Address) { p.address.Store(&address) }

// Linked reports whether Connect has succeeded.
func (p *Peer) Linked() bool { return p.link.Load() != nil }

// Connected reports whether either side has opened a connection to the other.
func (p *Peer) Connected() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inbound != nil || p.Linked()
}

// Err is nil until the peer is lost, and then a *rmaerr.PeerError. By that time all
// its requests have been served. Only a loss after a Connect by either side is noticed.
func (p *Peer) Err() error {
	if err := p.lost.Load(); err != nil {
		return err
	}
	return nil
}

// AwaitLoss returns Err once that is an error, or after limit.
func (p *Peer) AwaitLoss(limit time.Duration) error {
	select {
	case <-p.whenLost:
	case <-time.After(limit):
	}
	return p.Err()
}

// Death returns the first sign of the peer's end that this process has seen, or nil. It is set before Err and Ended are.
func (p *Peer) Death() *rmaerr.PeerError { return p.death.Load() }

// Died records a sign other than the end of a connection, and returns Death. A process loses its memory before its sockets.
func (p *Peer) Died(sign error) *rmaerr.PeerError {
	p.death.CompareAndSwap(nil, p.Blame(sign))
	return p.Death()
}

// Ended is like Err, but does not wait for the peer's last requests to be served.
func (p *Peer) Ended() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cause != nil
}

// Blame returns the error that names this peer for a failure to reach it.
func (p *Peer) Blame(cause error) *rmaerr.PeerError {
	if unreachable(cause) {
		cause = fmt.Errorf("its link is down, or has been silent for %v (SHMRMA_LINK_TIMEOUT): %w", p.node.Settings.LinkTimeout, cause)
	} else if HungUp(cause) {
		cause = errEnded
	}
	if p.met != nil {
		return &rmaerr.PeerError{Rank: rmaerr.OtherJob, Cause: fmt.Errorf("%s: %w", p.met.name, cause)}
	}
	return &rmaerr.PeerError{Rank: int(p.Rank), Cause: cause}
}

// Relay returns the error for a loss that the peer tells of. A process of another job counts
// ranks in its own world, and shares windows with this one alone, so it takes the blame itself.
func (p *Peer) Relay(rank int, cause string) *rmaerr.PeerError {
	if p.met != nil {
		return p.Blame(errors.New(cause))
	}
	return &rmaerr.PeerError{Rank: rank, Cause: errors.New(cause)}
}

// admit returns the peer's number in the arena. Retries of a connection use up no more.
func (p *Peer) admit(lacksBarrier bool) (clientID uint32, err error) {
	p.admitting.Lock()
	defer p.admitting.Unlock()
	p.mu.Lock()
	if p.cause != nil {
		err = p.cause
	} else if p.clientID == 0 {
		p.clientID, err = p.node.newClient()
	}
	clientID = p.clientID
	p.mu.Unlock()
	if err == nil && lacksBarrier {
		err = p.node.client.KeepShut(clientID)
	}
	if err != nil {
		return 0, err
	}
	return clientID, nil
}

// attach records the peer's connection to the agent. A peer has only one.
func (p *Peer) attach(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause != nil || p.inbound != nil {
		return false
	}
	p.inbound = conn
	return true
}

func (p *Peer) detach() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inbound = nil
}

// lose is called when a connection with the peer ends.
func (p *Peer) lose(cause error) error {
	p.mu.Lock()
	if p.cause == nil {
		p.cause = p.Died(cause)
	}
	err, inbound := p.cause, p.inbound
	if p.clientID != 0 {
		// At once, since the peer's last requests may be waiting for its own stripes.
		p.node.client.Arena.MarkDead(p.clientID)
	}
	p.mu.Unlock()
	if inbound != nil {
		// The agent calls lose again at this connection's end. A peer that hangs up one
		// hangs up both, so its last requests are served however long they take.
		if unreachable(cause) {
			inbound.Close()
		}
		return err
	}
	if p.lost.CompareAndSwap(nil, err) {
		close(p.whenLost)
		p.node.announceLoss(p)
		p.changeHolds(0)
	}
	return err
}

func (n *Node) announceLoss(p *Peer) {
	n.tellWatchers(p)
	// Calls that still wait on a cut link need not sit out its timeout too.
	if link := p.link.Load(); link != nil {
		link.conn.Close()
	}
}
