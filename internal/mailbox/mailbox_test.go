package mailbox_test

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/mailbox"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair runs a sender and a receiver, once as node-mates and once over TCP.
func pair(t *testing.T, send, receive func(t *testing.T, peer *node.Peer, pid int)) {
	for _, routes := range []string{"all", "tcp"} {
		t.Run(routes, func(t *testing.T) {
			ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
				type process struct {
					node.Endpoint
					pid int
				}
				var both [2]process
				check(t, world.Allgather(wire.Bytes(&process{node.Running().Endpoint, os.Getpid()}), wire.Bytes(&both)))
				other := both[1-world.Rank()]
				[]func(*testing.T, *node.Peer, int){send, receive}[world.Rank()](t, node.Running().Admit(other.Endpoint), other.pid)
			}, ranks.Env("SHMRMA_ROUTES="+routes, "SHMRMA_INTERFACE=lo"))
		})
	}
}

func await(condition func() bool) {
	for !condition() {
		time.Sleep(time.Millisecond)
	}
}

// The messages overflow the ring, and the last has several pieces.
const messages, channel = 40, 77

func message(i int) (mailbox.Tag, mailbox.Note, []byte) {
	length := 3000
	if i == messages-1 {
		length = 700_000
	}
	return mailbox.Tag{Channel: channel, Sequence: uint64(i)}, mailbox.Note{uint64(i)}, bytes.Repeat([]byte{byte(i + 1)}, length)
}

func TestMessagesOutliveTheirSenderAndAreTakenInAnyOrder(t *testing.T) {
	pair(t, func(t *testing.T, peer *node.Peer, _ int) {
		var outbox mailbox.Outbox
		for i := range messages {
			tag, note, data := message(i)
			check(t, outbox.Send(mailbox.On(node.Running()).With(peer), tag, note, data))
		}
		outbox.Settle()
		mailbox.On(node.Running()).With(peer).Close(channel)
	}, func(t *testing.T, peer *node.Peer, _ int) {
		await(func() bool { return peer.Err() != nil })
		link := mailbox.On(node.Running()).With(peer)
		for i := messages - 1; i >= 0; i-- {
			tag, wantNote, want := message(i)
			got := make([]byte, len(want))
			if note, err := link.Receive(tag, got, t.Context()); err != nil || note != wantNote || !bytes.Equal(got, want) {
				t.Errorf("message %d: note %v, %v, or the data differs", i, note, err)
			}
		}
		for channel, want := range map[uint64]string{channel: "rank 0: it has freed the communicator", channel + 1: "rank 0: its process has ended"} {
			if _, err := link.Receive(mailbox.Tag{Channel: channel}, nil, t.Context()); fmt.Sprint(err) != "peer lost: "+want {
				t.Errorf("channel %d: got %v, want %q", channel, err, want)
			}
		}
	})
}

func TestSettleWaitsForTheReceiversAgent(t *testing.T) {
	tag := mailbox.Tag{Channel: channel}
	pair(t, func(t *testing.T, peer *node.Peer, pid int) {
		check(t, syscall.Kill(pid, syscall.SIGSTOP))
		await(func() bool { return child.Stopped(pid) })
		var outbox mailbox.Outbox
		check(t, outbox.Send(mailbox.On(node.Running()).With(peer), tag, mailbox.Note{}, make([]byte, 17<<10))) // too long for a ring
		resume := time.AfterFunc(50*time.Millisecond, func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
		outbox.Settle()
		if resume.Stop() {
			t.Error("settled while the receiver was stopped")
		}
	}, func(t *testing.T, peer *node.Peer, _ int) {
		_, err := mailbox.On(node.Running()).With(peer).Receive(tag, nil, t.Context())
		check(t, err)
	})
}
