package node_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/meeting"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/testing/child"
)

var must = child.Must

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("it never happened that", what)
		}
	}
}

func TestAPeerIsForgottenOnceLostAndReleased(t *testing.T) {
	listener, dialer, name := node.NewNode(t, 0, "all"), node.NewNode(t, 0, "all"), rand.Text()
	l, err := meeting.Listen(listener, name, nil)
	must(t, err)
	defer l.Close()
	dialed := make(chan error)
	go func() {
		met, err := meeting.Dial(t.Context(), dialer, name, nil)
		met.Peer.Release()
		dialed <- err
	}()
	met, err := l.Accept(t.Context())
	must(t, errors.Join(err, <-dialed))
	if !dialer.Knows(listener) {
		t.Fatal("a live peer was forgotten")
	}
	link, err := met.Peer.Connect()
	must(t, err)
	link.HangUp()
	eventually(t, "both saw the loss", func() bool { return met.Peer.Err() != nil && !dialer.Knows(listener) })
	if !listener.Knows(dialer) || link.Client.Arena.Magic == 0 {
		t.Fatal("a held peer was forgotten")
	}
	met.Peer.Release()
	eventually(t, "the listener forgot", func() bool { return !listener.Knows(dialer) })
}

func TestAMeetingThatFailsEarlyLeavesNoPeer(t *testing.T) {
	n, other := node.NewNode(t, 0, "all"), node.NewNode(t, 0, "all")
	p, err := n.Meet(other.Endpoint, meeting.DialerRank, "the other")
	must(t, err)
	if p.Release(); n.Knows(other) {
		t.Fatal("a peer remains, whose end would never be noticed")
	}
}

func TestBothMeetOrNeither(t *testing.T) {
	listener, dialer, name := node.NewNode(t, 0, "all"), node.NewNode(t, 0, "all"), rand.Text()
	l, err := meeting.Listen(listener, name, nil)
	must(t, err)
	accepted := make(chan map[uint64]bool)
	go func() {
		ids := map[uint64]bool{}
		for met, err := l.Accept(t.Context()); err == nil; met, err = l.Accept(t.Context()) {
			ids[met.ID] = true
			met.Peer.Release()
		}
		accepted <- ids
	}()
	// The limit hovers around the time that a meeting takes.
	var dialed []uint64
	for limit := time.Millisecond; len(dialed) < 200; {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		met, err := meeting.Dial(ctx, dialer, name, nil)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			limit += limit/4 + time.Microsecond
			continue
		}
		must(t, err)
		met.Peer.Release()
		dialed, limit = append(dialed, met.ID), limit*3/4
	}
	must(t, l.Close())
	ids := <-accepted
	for _, id := range dialed {
		if !ids[id] || len(ids) != len(dialed) {
			t.Fatalf("%d meetings were accepted and %d dialed, or not the same", len(ids), len(dialed))
		}
	}
}
