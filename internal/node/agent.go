package node

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/shm"
)

// listen serves a listener's connections for the life of the process.
func (n *Node) listen(listener net.Listener) {
	n.sockets.add(listener)
	go n.accept(listener)
}

func (n *Node) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil && n.reserve.keep() == nil:
			go n.serve(conn)
		case err == nil:
			conn.Close()
		case !errors.Is(err, syscall.EMFILE) || n.reserve.turnAway(listener) != nil:
			time.Sleep(retryTime)
		}
	}
}

func (n *Node) serve(conn net.Conn) {
	n.sockets.add(conn)
	defer n.sockets.close(conn)
	_ = conn.SetDeadline(time.Now().Add(handshakeTime))
	var p *Peer
	_, err := n.identity.Challenge(conn, func(key wire.Key) bool { p = n.peer(key); return p != nil })
	if err != nil {
		n.Logf("refused a connection: %v", err)
		return
	}
	if local, ok := conn.(*net.UnixConn); ok {
		var request linkRequest
		if _, err := io.ReadFull(conn, wire.Bytes(&request)); err != nil {
			return
		}
		if request.OnlyFor != 0 {
			_ = n.offers.handOver(local, request.OnlyFor) // the caller notices a failure
			return
		}
		err = n.grantLink(p, local, request)
	}
	var commitment [1]byte
	if err == nil {
		_, err = io.ReadFull(conn, commitment[:])
	}
	if err != nil || conn.SetDeadline(time.Time{}) != nil || !p.attach(conn) {
		return
	}
	_, _ = conn.Write(commitment[:]) // after a failure, the next read fails too
	err = wire.Serve(conn, func(request *wire.Request) error { return n.dispatch(p, request) })
	p.detach()
	_ = p.lose(err) // reported through Peer.Err
}

func (n *Node) grantLink(p *Peer, conn *net.UnixConn, request linkRequest) error {
	clientID, full := p.admit(request.LacksBarrier != 0)
	reply := linkReply{uint64(clientID), n.exposed, uint64(uintptr(unsafe.Pointer(&n.probe))), n.probe}
	if _, err := conn.Write(wire.Bytes(&reply)); err != nil || full != nil {
		return errors.Join(err, full)
	}
	segments := []*shm.Segment{n.Heap.Segment()}
	if n.Space != nil {
		segments = append(segments, n.Space.Segment())
	}
	return shm.Send(conn, segments...)
}
