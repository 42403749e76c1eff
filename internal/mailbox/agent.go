package mailbox

import (
	"errors"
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
	closure             // Args[0] is a channel on which the sender will send no more
)

// Serve implements node.Object.
func (m *Mailbox) Serve(from *node.Peer, request *wire.Request) error {
	switch l := m.With(from); {
	case request.Kind == wire.Message:
		return l.servePiece(request)
	case request.Kind != wire.Mailbox:
		return request.ErrUnknown()
	case request.Flags[0] == closure:
		l.deliver(request, func() { l.closeHalf(request.Args[0]) })
		return nil
	default:
		return l.serveOffer(request)
	}
}

func (l *Link) servePiece(request *wire.Request) error {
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
	h := wire.Header{Kind: wire.Mailbox, Object: wire.MailboxObject}
	var payload []byte
	if l.in != nil {
		h.Flags[0], h.Args[0] = offerRing, l.ringOffset
	} else if !l.peer.Local() {
		address, err := l.node.Listen()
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

// Close is Forget for a channel that the peer closes too, sooner or later, after which neither keeps anything
// of it. Meanwhile the peer's receives there fail, unless their message was sent. It does not wait for the peer.
func (l *Link) Close(channel uint64) {
	if connection, err := l.peer.Connect(); err == nil {
		h := wire.Header{Kind: wire.Mailbox, Object: wire.MailboxObject, Flags: [3]uint8{closure}, Args: [3]uint64{channel}}
		_ = connection.Agent.Send(h, nil) // it fails only if the peer is lost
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
