package mailbox

import (
	"errors"
	"syscall"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// Flags[0] of a wire.Mailbox request says what it is.
const (
	offerNoRing  = iota // no more than "I will wait for you"
	offerRing           // Args[0] is its offset in the heap
	offerAddress        // the payload is a node.Address
	revocation          // Object is the channel, Args[0] the rank to blame, and the payload the cause
	closure             // a revocation that is the sender's last word on the channel
)

const retryInterval = 100 * time.Millisecond

func init() {
	node.Handle(wire.Message, servePiece)
	node.Handle(wire.Mailbox, serveMailbox)
}

func serveMailbox(from *node.Peer, request *wire.Request) error {
	if request.Flags[0] == revocation || request.Flags[0] == closure {
		return With(from).serveRevocation(request)
	}
	return With(from).serveOffer(request)
}

func servePiece(from *node.Peer, request *wire.Request) error {
	var p piece
	if err := request.Read(wire.Bytes(&p.envelope)); err != nil {
		return err
	}
	if p.Offset < 0 || p.Length < p.Offset || request.Len() != min(p.Length-p.Offset, pieceBytes) {
		return rmaerr.New(rmaerr.ErrProtocol, "%d bytes at offset %d of a message of %d", request.Len(), p.Offset, p.Length)
	}
	p.data = make([]byte, request.Len())
	if err := request.Read(p.data); err != nil {
		return err
	}
	l := With(from)
	l.deliver(request, func() { l.early[p.key] = p })
	return nil
}

// deliver makes a change for receivers to see, and acknowledges the request.
func (l *Link) deliver(request *wire.Request, change func()) {
	l.change(change)
	request.Reply().Status(nil)
}

// offer comes before the first wait for a peer. It opens the connection whose end
// will reveal the peer's death, hands over the ring, and has the peer connect
// back. So a peer that could never send, for lack of descriptors, is not waited for.
func (l *Link) offer() error {
	l.offering.Lock()
	defer l.offering.Unlock()
	if l.offered {
		return nil
	}
	connection, err := l.peer.Connect()
	if err != nil {
		return err
	}
	h := wire.Header{Kind: wire.Mailbox}
	var payload []byte
	if l.in != nil {
		h.Flags[0], h.Args[0] = offerRing, l.ringOffset
	} else if !l.peer.Local() {
		address, err := node.Running().Listen()
		if err != nil {
			return err
		}
		h.Flags[0], payload = offerAddress, wire.Bytes(&address)
	}
	err = connection.Agent.Do(new(wire.Call), h, payload)
	if lost, named := errors.AsType[*rmaerr.PeerError](err); err != nil && (!named || lost.Rank != int(l.peer.Rank) && lost.Rank != rmaerr.OtherJob) {
		return l.peer.Blame(err)
	}
	l.offered = err == nil
	return err
}

func (l *Link) serveOffer(request *wire.Request) error {
	kind, offset := request.Flags[0], request.Args[0]
	switch {
	case kind == offerAddress:
		var address node.Address
		if err := request.Read(wire.Bytes(&address)); err != nil {
			return err
		}
		l.peer.Locate(address)
	case kind > offerRing || !l.peer.Local() || offset%uint64(unsafe.Sizeof(ring{})) != 0:
		return rmaerr.New(rmaerr.ErrProtocol, "a mailbox request of kind %d, with offset %d", kind, offset)
	}
	request.Reply().Later(func() error {
		connection, err := l.peer.Connect()
		if err != nil || kind != offerRing {
			return err
		}
		// Without the ring, messages still reach the agent.
		if memory, err := connection.Heap.Map(offset, int(unsafe.Sizeof(ring{}))); err == nil {
			l.writing.Lock()
			defer l.writing.Unlock()
			l.out.ring = (*ring)(memory)
		}
		return nil
	})
	return nil
}

// Revoke tells the peer that this process will send no more on a channel, and
// why. The peer's receives there then fail with that reason, unless their message
// was sent. It returns once the peer knows, or is lost.
func (l *Link) Revoke(channel uint64, reason *rmaerr.PeerError) {
	h := wire.Header{Kind: wire.Mailbox, Flags: [3]uint8{revocation}, Object: channel, Args: [3]uint64{uint64(reason.Rank)}}
	for ; l.peer.Err() == nil; time.Sleep(retryInterval) {
		if connection, err := l.peer.Connect(); err == nil {
			_ = connection.Agent.Do(new(wire.Call), h, []byte(reason.Cause.Error())) // it fails only if the peer is lost
			return
		} else if !l.peer.Local() && !errors.Is(err, syscall.EMFILE) {
			return // beyond a cut link, which the peer will find for itself
		}
	}
}

func (l *Link) serveRevocation(request *wire.Request) error {
	cause := make([]byte, request.Len())
	if err := request.Read(cause); err != nil {
		return err
	}
	reason, channel := l.peer.Relay(int(request.Args[0]), string(cause)), request.Object
	l.deliver(request, func() {
		if request.Flags[0] == revocation || l.revoked[channel] == nil {
			l.revoked[channel] = reason
		}
		if request.Flags[0] == closure {
			l.closeHalf(channel)
		}
	})
	return nil
}

// Close is Revoke and Forget for a channel that the peer closes too, sooner or later,
// after which neither keeps anything of it. It does not wait for the peer's answer.
func (l *Link) Close(channel uint64, reason *rmaerr.PeerError) {
	if connection, err := l.peer.Connect(); err == nil {
		h := wire.Header{Kind: wire.Mailbox, Flags: [3]uint8{closure}, Object: channel, Args: [3]uint64{uint64(reason.Rank)}}
		_ = connection.Agent.Send(h, []byte(reason.Cause.Error())) // it fails only if the peer is lost
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeHalf(channel)
}

func (l *Link) closeHalf(channel uint64) {
	if l.halfClosed[channel] {
		delete(l.halfClosed, channel)
		l.forget(channel)
	} else {
		l.halfClosed[channel] = true
	}
}
