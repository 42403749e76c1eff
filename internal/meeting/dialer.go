package meeting

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// longestPause is how late a dialer may notice a new listener.
const longestPause = 50 * time.Millisecond

// Dial waits until a listener of this user, or of one of those listed, has accepted this process.
func Dial(ctx context.Context, n *node.Node, name string, users []int) (Meeting, error) {
	p, err := newPlace(n, name, users)
	if err != nil {
		return Meeting{}, err
	}
	awaited := "a listener"
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		meeting, err := call(ctx, n, p)
		switch {
		case errors.Is(err, syscall.ECONNREFUSED):
			awaited = "a listener"
		case node.HungUp(err), errors.Is(err, syscall.EAGAIN): // the listener has gone, or its backlog is full
			awaited = "the listener to accept"
		default:
			return meeting, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return Meeting{}, fmt.Errorf("waiting for %s at %q: %w", awaited, name, context.Cause(ctx))
}

func call(ctx context.Context, n *node.Node, p place) (Meeting, error) {
	conn, err := net.DialUnix("unix", nil, p.address())
	if err != nil {
		return Meeting{}, rmaerr.New(rmaerr.ErrResources, "%w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.CloseRead() })()
	name, err := p.identify(conn)
	if err != nil {
		return Meeting{}, err
	}
	theirs, err := readGreeting(conn)
	switch {
	case err != nil:
		return Meeting{}, fmt.Errorf("%s: %w", name, err)
	case theirs.Refused != 0:
		return Meeting{}, rmaerr.New(ErrPermission, "the listener at %q does not admit user %d", p.name, syscall.Geteuid())
	case theirs.Endpoint.Key == n.Endpoint.Key:
		return Meeting{}, rmaerr.New(rmaerr.ErrArgument, "the listener at %q is this very process", p.name)
	case theirs.Endpoint.Host != n.Endpoint.Host:
		return Meeting{}, rmaerr.New(rmaerr.ErrNoRoute, "the listener at %q sees another boot_id, and so counts as on another node", p.name)
	}
	peer, err := n.Meet(theirs.Endpoint, ListenerRank, name)
	if err != nil {
		return Meeting{}, err
	}
	loss.On(n).Expect()
	if err = wire.Send(conn, wire.Bytes(&greeting{Endpoint: n.Endpoint})); err == nil {
		err = readOutcome(conn, p)
	}
	if err != nil {
		loss.On(n).EndExpect()
		peer.Release()
		return Meeting{}, err
	}
	return Meeting{peer, theirs.ID}, nil
}

func readOutcome(conn io.Reader, p place) error {
	var outcome [1]byte
	if _, err := io.ReadFull(conn, outcome[:]); err != nil || outcome[0] == accepted {
		return err
	}
	const longestText = 4096
	text, _ := io.ReadAll(io.LimitReader(conn, longestText)) // part of it is better than none
	return rmaerr.New(rmaerr.ErrResources, "the listener at %q could not connect to this process: %s", p.name, text)
}
