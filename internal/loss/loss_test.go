package loss_test

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/wire"
)

// An owner has begun the barriers before this one.
type owner uint64

func (o owner) FirstFailing(int) uint64 { return uint64(o) }
func (owner) IsPartner(int) bool        { return false }
func (owner) Interrupt()                {}

func peersOf(t *testing.T, world *comm.Comm) (peers []*node.Peer) {
	n, endpoints := node.Running(), make([]node.Endpoint, world.Size())
	child.Must(t, world.Allgather(wire.Bytes(&n.Endpoint), wire.SliceBytes(endpoints)))
	for _, endpoint := range endpoints {
		peers = append(peers, n.Admit(endpoint))
	}
	return peers
}

func open(id uint64, next owner, members ...*node.Peer) *loss.Group {
	g := &loss.Group{ID: id, Owner: next}
	loss.On(node.Running()).Open(g, members)
	return g
}

// wantFailing waits until barriers fail from this one on, and no earlier.
func wantFailing(t *testing.T, g *loss.Group, barrier uint64, text string) {
	t.Helper()
	shared.Eventually(t, "the news", func() bool { return g.BarrierErr(barrier) != nil })
	child.WantError(t, g.Err(), rmaerr.ErrPeerLost, text)
	child.Must(t, g.BarrierErr(barrier-1))
}

func blame(rank int, text string) *rmaerr.PeerError {
	return &rmaerr.PeerError{Rank: rank, Cause: errors.New(text)}
}

// Of eight ranks, those that are three apart are no neighbours.
func TestAllLearnTheFirstCauseAndTheEarliestBarrier(t *testing.T) {
	ranks.Run(t, 8, func(t *testing.T, world *comm.Comm) {
		peers := peersOf(t, world)
		g, other := open(100, 1, peers...), open(101, 1, peers...)
		for teller, barrier := range []uint64{9, 4} {
			child.Must(t, world.Barrier())
			if world.Rank() == teller {
				g.Break(blame(teller, "it gave up"), barrier)
			}
			wantFailing(t, g, barrier, "rank 0: it gave up")
		}
		child.Must(t, errors.Join(world.Barrier(), other.Err())) // nobody has died
	})
}

func TestNewsWaitsForAnExpectedGroup(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		tracker := loss.On(node.Running())
		tracker.Expect()
		defer tracker.EndExpect()
		peers := peersOf(t, world)
		if world.Rank() == 0 {
			g := open(100, 1, peers...)
			g.Break(blame(0, "it gave up"), 3)
			g.BreakEverywhere(3)
		}
		if child.Must(t, world.Barrier()); world.Rank() == 1 {
			wantFailing(t, open(100, 1, peers...), 3, "rank 0: it gave up")
		}
	})
}

// Rank 1 only hears of the death, and rank 0 is no member of its other groups.
func TestADeathBreaksEveryGroupThatHasTheRank(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		peers := peersOf(t, world)
		all := open(100, 1, peers...)
		var with, without *loss.Group
		if world.Rank() == 1 {
			with, without = open(101, 7, peers[1:]...), open(102, 7, peers[1])
		}
		child.Must(t, world.Barrier())
		switch world.Rank() {
		case 0:
			shared.Eventually(t, "the death", peers[2].Ended)
			all.Break(peers[2].Death(), 1)
			wantFailing(t, all, 1, "rank 2")
			all.BreakEverywhere(1) // before it exits, however slow the machine
		case 1:
			wantFailing(t, with, 7, "rank 2: its process has ended")
			wantFailing(t, open(103, 5, peers[1:]...), 5, "rank 2")
			child.Must(t, without.Err())
		case 2:
			ranks.Die()
		}
	}, ranks.Killed(2))
}

func TestCallsFailOnlyAfterASilentNeighbourHasHadItsTime(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		g, pid := open(100, 1, peersOf(t, world)...), os.Getpid()
		child.Must(t, world.Bcast(wire.Bytes(&pid), 1))
		if world.Rank() == 1 {
			child.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
		} else {
			shared.Eventually(t, "the stop", func() bool { return child.Stopped(pid) })
			start := time.Now()
			g.Break(blame(0, "it gave up"), 2)
			if waited := time.Since(start); waited < 100*time.Millisecond || g.Err() == nil {
				t.Errorf("after %v, calls give %v", waited, g.Err())
			}
			child.Must(t, syscall.Kill(pid, syscall.SIGCONT))
		}
		wantFailing(t, g, 2, "rank 0: it gave up")
		child.Must(t, world.Barrier())
	})
}
