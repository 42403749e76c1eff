package node

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"
)

func (n *Node) knows(other *Node) bool { return n.peer(other.Endpoint.Key) != nil }

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("it never happened that", what)
		}
	}
}

func TestAPeerIsForgottenOnceLostAndReleased(t *testing.T) {
	listener, dialer, name := newNode(t, 0, "all"), newNode(t, 0, "all"), rand.Text()
	l, err := listener.ListenAt(name, nil)
	must(t, err)
	defer l.Close()
	dialed := make(chan error)
	go func() {
		meeting, err := dialer.DialAt(t.Context(), name, nil)
		meeting.Peer.Release()
		dialed <- err
	}()
	meeting, err := l.Accept(t.Context())
	must(t, errors.Join(err, <-dialed))
	if !dialer.knows(listener) {
		t.Fatal("a live peer was forgotten")
	}
	link, err := meeting.Peer.Connect()
	must(t, err)
	link.conn.Close()
	eventually(t, "both saw the loss", func() bool { return meeting.Peer.Err() != nil && !dialer.knows(listener) })
	if !listener.knows(dialer) || link.Client.Arena.Magic == 0 {
		t.Fatal("a held peer was forgotten")
	}
	meeting.Peer.Release()
	eventually(t, "the listener forgot", func() bool { return !listener.knows(dialer) })
}

func TestAMeetingThatFailsEarlyLeavesNoPeer(t *testing.T) {
	n, other := newNode(t, 0, "all"), newNode(t, 0, "all")
	p, err := n.meet(other.Endpoint, DialerRank, "the other")
	must(t, err)
	if p.Release(); n.knows(other) {
		t.Fatal("a peer remains, whose end would never be noticed")
	}
}

func TestBothMeetOrNeither(t *testing.T) {
	listener, dialer, name := newNode(t, 0, "all"), newNode(t, 0, "all"), rand.Text()
	l, err := listener.ListenAt(name, nil)
	must(t, err)
	accepted := make(chan map[uint64]bool)
	go func() {
		ids := map[uint64]bool{}
		for meeting, err := l.Accept(t.Context()); err == nil; meeting, err = l.Accept(t.Context()) {
			ids[meeting.ID] = true
			meeting.Peer.Release()
		}
		accepted <- ids
	}()
	// The limit hovers around the time that a meeting takes.
	var dialed []uint64
	for limit := time.Millisecond; len(dialed) < 200; {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		meeting, err := dialer.DialAt(ctx, name, nil)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			limit += limit/4 + time.Microsecond
			continue
		}
		must(t, err)
		meeting.Peer.Release()
		dialed, limit = append(dialed, meeting.ID), limit*3/4
	}
	must(t, l.Close())
	ids := <-accepted
	for _, id := range dialed {
		if !ids[id] || len(ids) != len(dialed) {
			t.Fatalf("%d meetings were accepted and %d dialed, or not the same", len(ids), len(dialed))
		}
	}
}
