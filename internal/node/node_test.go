package node

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/wire"
)

var must = child.Must

// A recorder counts the requests of a node, and passes on its first loss.
type recorder struct {
	requests atomic.Int64
	lost     chan *Peer
}

const recorderID = 77

func (r *recorder) Serve(_ *Peer, request *wire.Request) error {
	r.requests.Add(1)
	request.Reply().Status(nil)
	return nil
}

func (r *recorder) PeerLost(p *Peer) {
	select {
	case r.lost <- p:
	default:
	}
}

func recorderOf(n *Node) *recorder {
	return OpenOnce(n, recorderID, func(*Node) *recorder { return &recorder{lost: make(chan *Peer, 1)} })
}

func requestsTo(n *Node) int64 { return recorderOf(n).requests.Load() }

// newNode starts one of several nodes in this process. With the routes "tcp" it is a host of its own.
func newNode(t *testing.T, rank int, routes string) *Node {
	config, err := settings.Parse([]string{"SHMRMA_ROUTES=" + routes, "SHMRMA_INTERFACE=lo", "SHMRMA_LINK_TIMEOUT=1h"})
	must(t, err)
	n := &Node{Settings: config}
	must(t, n.start(rank))
	recorderOf(n)
	return n
}

// meet admits other to n.
func meet(t *testing.T, n, other *Node) *Peer {
	p := n.Admit(other.Endpoint)
	if !p.Local() {
		address, err := other.Listen()
		must(t, err)
		p.Locate(address)
	}
	return p
}

func ping(p *Peer) error {
	link, err := p.Connect()
	if err != nil {
		return err
	}
	return link.Agent.Do(new(wire.Call), wire.Header{Kind: wire.Flush, Object: recorderID}, nil)
}

func onBothSockets(t *testing.T, test func(t *testing.T, a, b *Node)) {
	for _, routes := range []string{"socket", "tcp"} {
		t.Run(routes, func(t *testing.T) { test(t, newNode(t, 0, routes), newNode(t, 1, routes)) })
	}
}

func TestOnlyAnAdmittedProcessIsServed(t *testing.T) {
	onBothSockets(t, func(t *testing.T, caller, owner *Node) {
		p := meet(t, caller, owner)
		child.WantError(t, ping(p), rmaerr.ErrPeerLost, "rank 1: it hung up")
		if requestsTo(owner) != 0 || owner.client.Arena.Admitted != 1 {
			t.Fatal("the stranger was served, or given a place in the arena")
		}
		owner.Admit(caller.Endpoint)
		must(t, ping(p))
	})
}

func TestAMembersPublicKeyIsNotEnough(t *testing.T) {
	onBothSockets(t, func(t *testing.T, member, owner *Node) {
		p, asSeen := meet(t, member, owner), owner.Admit(member.Endpoint)
		var address net.Addr = socketName(owner.Endpoint.Key)
		if !p.Local() {
			address = &net.TCPAddr{IP: p.address.Load().IPs[0][:], Port: int(p.address.Load().Port)}
		}
		conn, err := net.Dial(address.Network(), address.String())
		must(t, err)
		defer conn.Close()
		// The agent's own greeting, under the member's key, then a guess at the proof.
		keyAt := 8 + len(wire.Bytes(&wire.Version))
		greeting, guess := make([]byte, keyAt+len(wire.Key{})+16), make([]byte, 32)
		_, err = io.ReadFull(conn, greeting)
		must(t, err)
		copy(greeting[keyAt:], member.Endpoint.Key[:])
		rand.Read(guess)
		_, err = conn.Write(append(greeting, guess...))
		must(t, err)
		if n, err := conn.Read(guess); n != 0 || !HungUp(err) {
			t.Fatalf("the agent answered with %d bytes, %v", n, err)
		}
		must(t, errors.Join(ping(p), asSeen.Err()))
	})
}

func TestAnUnknownRequestLosesItsSender(t *testing.T) {
	onBothSockets(t, func(t *testing.T, caller, owner *Node) {
		owner.Admit(caller.Endpoint)
		link, err := meet(t, caller, owner).Connect()
		must(t, err)
		const earlier = 5000
		for range earlier {
			must(t, link.Agent.Post(wire.Header{Kind: wire.Flush, Object: recorderID}, nil, nil))
		}
		_ = link.Agent.Send(wire.Header{Kind: wire.Kinds}, nil) // the agent may hang up before it returns
		child.WantError(t, (<-recorderOf(owner).lost).Err(), rmaerr.ErrPeerLost, "rank 0: protocol mismatch: unknown request")
		if requestsTo(owner) != earlier {
			t.Errorf("only %d requests were served before the loss", requestsTo(owner))
		}
	})
}

// decoy listens on another loopback address with the peer's port, and puts that address first.
func decoy(t *testing.T, p *Peer, last byte) net.Listener {
	address, ip := *p.address.Load(), netip.AddrFrom4([4]byte{127, 0, 0, last})
	listener, err := net.Listen("tcp", netip.AddrPortFrom(ip, address.Port).String())
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	copy(address.IPs[:], slices.Insert(address.IPs[:], 0, ip.As16()))
	address.Count++
	p.Locate(address)
	return listener
}

func TestUselessAddressesAreNotWaitedFor(t *testing.T) {
	caller, owner := newNode(t, 0, "tcp"), newNode(t, 1, "tcp")
	p := meet(t, caller, owner)
	owner.Admit(caller.Endpoint)
	newNode(t, 2, "tcp").listen(decoy(t, p, 2))
	mute := decoy(t, p, 3)
	connected := make(chan error)
	go func() { connected <- ping(p) }()
	select {
	case err := <-connected:
		must(t, err)
	case <-time.After(handshakeTime / 2):
		t.Fatal("the dialer is waiting for the mute address")
	}
	abandoned, err := mute.Accept()
	must(t, err)
	defer abandoned.Close()
	must(t, abandoned.SetDeadline(time.Now().Add(handshakeTime/2)))
	_, err = io.ReadAll(abandoned)
	must(t, err)
}

func TestAFullBacklogIsWaitedFor(t *testing.T) {
	caller, owner := newNode(t, 0, "socket"), newNode(t, 1, "socket")
	owner.Admit(caller.Endpoint)
	// The owner takes a new name, whose listener accepts nothing yet.
	var err error
	owner.identity, err = wire.NewIdentity()
	must(t, err)
	owner.Endpoint.Key = owner.identity.Key()
	name := socketName(owner.Endpoint.Key)
	listener, err := net.ListenUnix("unix", name)
	must(t, err)
	must(t, control(listener, func(fd int) error { return syscall.Listen(fd, 0) }))
	first, err := net.DialUnix("unix", nil, name)
	must(t, err)
	defer first.Close()
	time.AfterFunc(5*retryTime, func() { owner.listen(listener) })
	must(t, ping(meet(t, caller, owner)))
}

func TestAnAgentWithoutDescriptorsTurnsEachCallerAway(t *testing.T) {
	owner := child.Start(t, func(parent child.Conn) {
		n := newNode(t, 1, "socket")
		n.Admit(swapEndpoints(t, parent, n))
		_, restore := child.ExhaustDescriptors(t, 64)
		parent.Tell(0)
		parent.Hear()
		restore()
		parent.Tell(0)
		parent.AwaitHangup()
	})
	caller := newNode(t, 0, "socket")
	p := caller.Admit(swapEndpoints(t, owner.Conn, caller))
	owner.Hear()
	for range 3 {
		child.WantError(t, ping(p), rmaerr.ErrPeerLost, "out of file descriptors")
	}
	owner.Tell(0)
	owner.Hear()
	if ping(p) != nil { // the agent may have been about to turn one more away
		must(t, ping(p))
	}
	owner.Kill()
	child.WantError(t, ping(p), rmaerr.ErrPeerLost, "rank 1: its process has ended")
}

func TestANewConnectionDoesNotKeepTheReservedDescriptor(t *testing.T) {
	child.Run(t, func() {
		caller, owner := newNode(t, 0, "tcp"), newNode(t, 1, "tcp")
		p := meet(t, caller, owner)
		owner.Admit(caller.Endpoint)
		time.Sleep(retryTime) // the listeners are asleep in Accept
		taken, restore := child.ExhaustDescriptors(t, 64)
		// As if the reserve were in use: there is room for the two ends of one connection.
		caller.reserve.mu.Lock()
		must(t, errors.Join(caller.reserve.file.Close(), syscall.Close(taken[0])))
		caller.reserve.file = nil
		caller.reserve.mu.Unlock()
		if ping(p) == nil {
			t.Error("the connection has taken the place of the reserve")
		}
		restore()
		if ping(p) != nil { // the agent may have been about to turn one more away
			must(t, ping(p))
		}
	})
}

func swapEndpoints(t *testing.T, conn child.Conn, n *Node) (theirs Endpoint) {
	_, err := conn.Write(wire.Bytes(&n.Endpoint))
	must(t, err)
	_, err = io.ReadFull(conn, wire.Bytes(&theirs))
	must(t, err)
	return theirs
}

func TestAPeerThatDiesDuringTheHandshakeIsLost(t *testing.T) {
	caller := newNode(t, 0, "socket")
	identity, err := wire.NewIdentity()
	must(t, err)
	listener, err := net.ListenUnix("unix", socketName(identity.Key()))
	must(t, err)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			listener.Close()
			conn.Close()
		}
	}()
	p := caller.Admit(Endpoint{Rank: 1, Key: identity.Key(), Host: caller.Endpoint.Host})
	if err := ping(p); p.Death() == nil {
		t.Errorf("the peer counts as alive after %v", err)
	}
}
