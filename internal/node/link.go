package node

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/shm"
	"github.com/shmrma/shmrma/xpmem"
)

const (
	handshakeTime = time.Minute // generous, as a node may start many more ranks than it has cores
	retryTime     = 10 * time.Millisecond
)

// Link is all the means that this process has of reaching a peer.
type Link struct {
	Agent *wire.Client // nil for Self

	// The rest is set only on the same node.
	Heap   *heap.Mapper
	Client arena.Client

	CMA     cma.Process
	NoCMA   error
	XPMEM   *xpmem.Process
	NoXPMEM error

	peer    *Peer
	conn    net.Conn
	adopted *heap.Mapper // nil if the peer never adopts
	fetched fetched
}

// After the handshake a node-mate sends a linkRequest, and the agent a linkReply and its segments.
type (
	linkRequest struct {
		LacksBarrier uint32
		OnlyFor      SegmentID // if set, the agent sends just that segment, and hangs up
	}
	linkReply struct {
		ClientID     uint64 // zero if the arena is full
		Exposed      xpmem.ID
		ProbeAddress uint64
		Probe        [16]byte
	}
)

// Connect returns the peer's Link, and opens it on first use. An error names the
// peer and matches rmaerr.ErrPeerLost, unless the trouble is on this side.
func (p *Peer) Connect() (*Link, error) {
	if link := p.link.Load(); link != nil {
		return link, nil
	}
	p.dialing.Lock()
	defer p.dialing.Unlock()
	if link := p.link.Load(); link != nil {
		return link, nil
	}
	if err := p.Err(); err != nil {
		return nil, err
	}
	link := &Link{peer: p}
	err := p.dial(link)
	// A dying process hangs up on a connection that it has accepted, then on one in its backlog, and refuses the next.
	for tries := 1; tries < 3 && HungUp(err) && !errors.Is(err, syscall.ECONNREFUSED); tries++ {
		link = &Link{peer: p}
		err = p.dial(link)
	}
	switch {
	case err == nil:
	case errors.Is(err, syscall.ECONNREFUSED), unreachable(err):
		return nil, p.lose(err)
	case HungUp(err):
		return nil, p.Blame(errors.New("it hung up on a new connection: it has ended, or is out of file descriptors"))
	default:
		return nil, rmaerr.New(rmaerr.ErrResources, "connecting to rank %d: %w", p.Rank, err)
	}
	link.Agent = wire.NewClient(link.conn, func(cause error) error {
		p.node.sockets.remove(link.conn)
		return p.lose(cause)
	})
	p.link.Store(link)
	if p.Local() {
		go p.reopenOnJoining(link)
	}
	return link, nil
}

// reopenOnJoining lets the peer's stripes open once membarrier reaches this process.
func (p *Peer) reopenOnJoining(link *Link) {
	if !arena.JoinBarriers() {
		return
	}
	p.dialing.Lock() // keeps the arena mapped
	defer p.dialing.Unlock()
	if p.Err() == nil {
		link.Client.Arena.Reopen(link.Client.ID)
	}
}

// close gives back all that the link holds. Nobody may use the peer's memory any more.
func (l *Link) close() {
	if l.conn != nil {
		l.peer.node.sockets.close(l.conn)
	}
	if l.XPMEM != nil {
		_ = l.XPMEM.Close() // the peer may be gone
	}
	l.fetched.mu.Lock()
	defer l.fetched.mu.Unlock()
	mappers := []*heap.Mapper{l.Heap, l.adopted}
	for _, mapper := range l.fetched.mappers.Range {
		mappers = append(mappers, mapper.(*heap.Mapper))
	}
	for _, mapper := range mappers {
		if mapper != nil {
			l.peer.node.offers.withdraw(mapper.Segment())
			mapper.Close()
		}
	}
}

// HungUp reports whether an error says that the other end of a connection has gone.
func HungUp(err error) bool {
	return isAny(err, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, cma.ErrGone, syscall.EPIPE, syscall.ECONNRESET, syscall.ECONNREFUSED)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func (p *Peer) dial(link *Link) (err error) {
	if p.Local() {
		err = p.dialUnix(link)
	} else {
		link.conn, err = p.dialTCP()
	}
	if err == nil {
		err = p.node.reserve.keep()
	}
	// The agent counts a connection, and takes its end for a loss, only once it has echoed this byte.
	var commitment [1]byte
	if err == nil {
		err = wire.Send(link.conn, commitment[:])
	}
	if err == nil {
		_, err = io.ReadFull(link.conn, commitment[:])
	}
	if err == nil {
		return link.conn.SetDeadline(time.Time{})
	}
	link.close()
	return err
}

func (p *Peer) callAgent() (*net.UnixConn, error) {
	conn, err := net.DialUnix("unix", nil, socketName(p.Key))
	// The backlog is full. It holds only 128 before Linux 5.4.
	for start := time.Now(); errors.Is(err, syscall.EAGAIN) && time.Since(start) < handshakeTime; {
		time.Sleep(retryTime)
		conn, err = net.DialUnix("unix", nil, socketName(p.Key))
	}
	return conn, err
}

func (p *Peer) dialUnix(link *Link) error {
	conn, err := p.callAgent()
	if err != nil {
		return err
	}
	link.conn = conn
	if err := p.introduce(conn); err != nil {
		return err
	}
	return p.requestLink(conn, link)
}

// introduce proves this process to the peer's agent.
func (p *Peer) introduce(conn net.Conn) error {
	p.node.sockets.add(conn)
	_ = conn.SetDeadline(time.Now().Add(handshakeTime))
	return p.node.identity.Introduce(conn, p.Key)
}

func (p *Peer) requestLink(conn *net.UnixConn, link *Link) error {
	var request linkRequest
	if !arena.HasJoinedBarriers() {
		request.LacksBarrier = 1
	}
	if err := wire.Send(conn, wire.Bytes(&request)); err != nil {
		return err
	}
	var reply linkReply
	if _, err := io.ReadFull(conn, wire.Bytes(&reply)); err != nil {
		return err
	}
	if reply.ClientID == 0 {
		return fmt.Errorf("more than %d processes on one node", arena.MaxClients)
	}
	segments, err := shm.Receive(conn)
	if err != nil {
		return err
	}
	if err := link.mapSegments(segments, uint32(reply.ClientID)); err != nil {
		return err
	}
	if link.NoCMA = p.node.Permit(settings.CMA); link.NoCMA == nil {
		link.CMA, link.NoCMA = probeCMA(conn, reply)
	}
	if link.NoXPMEM = p.node.NoXPMEM; link.NoXPMEM == nil {
		link.XPMEM, link.NoXPMEM = openXPMEM(reply.Exposed)
	}
	return nil
}

func (l *Link) mapSegments(segments []*shm.Segment, clientID uint32) error {
	if len(segments) == 0 {
		return rmaerr.New(rmaerr.ErrProtocol, "the peer sent no heap")
	}
	l.Heap = heap.NewHeapMapper(segments[0])
	if len(segments) > 1 {
		l.adopted = heap.NewMapper(segments[1])
	}
	theirs, err := l.Heap.Map(0, int(unsafe.Sizeof(arena.Arena{})))
	if err == nil {
		l.Client, err = (*arena.Arena)(theirs).Client(clientID)
	}
	return err
}

func probeCMA(conn *net.UnixConn, w linkReply) (cma.Process, error) {
	credentials, err := CredentialsOf(conn)
	if err != nil {
		return cma.Process{}, err
	}
	if credentials.Pid == 0 {
		return cma.Process{}, errors.New("the peer is in another PID namespace")
	}
	return cma.Probe(int(credentials.Pid), uintptr(w.ProbeAddress), w.Probe[:])
}

func openXPMEM(id xpmem.ID) (*xpmem.Process, error) {
	if id == 0 {
		return nil, errors.New("the peer does not use XPMEM")
	}
	return xpmem.Open(id)
}
