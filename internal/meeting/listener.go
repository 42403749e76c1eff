package meeting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

const (
	// mostCallers bounds the dialers that are greeted ahead of Accept. The rest wait in the kernel.
	mostCallers = 16
	// greetingTime is how long a silent dialer may be one of them.
	greetingTime = time.Minute
	retryTime    = 10 * time.Millisecond
)

// A Listener greets dialers in the background, so that one which stalls or dies never holds up Accept.
type Listener struct {
	place
	node   *node.Node
	socket *net.UnixListener
	ready  chan caller
	open   context.Context
	cancel context.CancelFunc
}

// A caller is a dialer that lacks only its outcome.
type caller struct {
	Meeting
	conn *net.UnixConn
}

// Listen takes a name on this node, for processes of this user and of those listed.
func Listen(n *node.Node, name string, users []int) (*Listener, error) {
	p, err := newPlace(n, name, users)
	if err != nil {
		return nil, err
	}
	socket, err := net.ListenUnix("unix", p.address())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, rmaerr.New(ErrNameInUse, "a process listens at %q already", name)
	}
	if err != nil {
		return nil, rmaerr.New(rmaerr.ErrResources, "%w", err)
	}
	l := &Listener{place: p, node: n, socket: socket, ready: make(chan caller)}
	l.open, l.cancel = context.WithCancel(context.Background())
	go l.run()
	return l, nil
}

// Close frees the name. Dialers that have not been accepted go back to waiting for a listener.
func (l *Listener) Close() error {
	l.cancel()
	return l.socket.Close()
}

// Accept returns the next meeting.
func (l *Listener) Accept(ctx context.Context) (Meeting, error) {
	for ctx.Err() == nil && l.open.Err() == nil {
		select {
		case c := <-l.ready:
			loss.On(l.node).Expect()
			err := wire.Send(c.conn, []byte{accepted})
			c.conn.Close()
			if err == nil {
				return c.Meeting, nil
			}
			loss.On(l.node).EndExpect()
			c.Peer.Release()
		case <-ctx.Done():
		case <-l.open.Done():
		}
	}
	return Meeting{}, fmt.Errorf("accepting at %q: %w", l.name, cmp.Or(context.Cause(ctx), net.ErrClosed))
}

func (l *Listener) run() {
	room := make(chan struct{}, mostCallers)
	for l.open.Err() == nil {
		room <- struct{}{}
		conn, err := l.socket.AcceptUnix()
		if err != nil {
			<-room
			time.Sleep(retryTime) // for descriptors to come free
			continue
		}
		go func() {
			defer func() { <-room }()
			if err := l.attend(conn); err != nil {
				l.node.Logf("no meeting at %q: %v", l.name, err)
				conn.Close()
			}
		}()
	}
}

// attend sees a dialer through to Accept, which then owns the connection.
func (l *Listener) attend(conn *net.UnixConn) error {
	keep := context.AfterFunc(l.open, func() { conn.Close() })
	defer keep()
	_ = conn.SetDeadline(time.Now().Add(greetingTime))
	meeting, err := l.greet(conn)
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Time{})
	gone := make(chan error, 1)
	go func() {
		_, err := conn.Read(make([]byte, 1)) // it has no more to say
		gone <- cmp.Or(err, rmaerr.ErrProtocol)
	}()
	select {
	case l.ready <- caller{meeting, conn}:
		return nil
	case err := <-gone:
		meeting.Peer.Release()
		return err
	}
}

func (l *Listener) greet(conn *net.UnixConn) (Meeting, error) {
	name, err := l.identify(conn)
	if errors.Is(err, ErrPermission) {
		_ = wire.Send(conn, wire.Bytes(&greeting{Endpoint: node.Endpoint{Version: l.node.Endpoint.Version}, Refused: 1}))
	}
	if err != nil {
		return Meeting{}, err
	}
	ours := greeting{Endpoint: l.node.Endpoint, ID: rand.Uint64()}
	if err := wire.Send(conn, wire.Bytes(&ours)); err != nil {
		return Meeting{}, err
	}
	theirs, err := readGreeting(conn)
	if err != nil {
		return Meeting{}, err
	}
	peer, err := l.node.Meet(theirs.Endpoint, DialerRank, name)
	if err == nil {
		_, err = peer.Connect()
	}
	if err != nil {
		peer.Release()
		_ = wire.Send(conn, append([]byte{failed}, err.Error()...)) // it may be gone
		return Meeting{}, err
	}
	return Meeting{peer, ours.ID}, nil
}
