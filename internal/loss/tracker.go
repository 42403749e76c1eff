package loss

import (
	"slices"
	"sync"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// A Tracker holds the groups of a process, and the deaths that they have learnt of.
type Tracker struct {
	node *node.Node

	mu       sync.Mutex
	groups   map[uint64]*Group
	deaths   map[*node.Peer]*rmaerr.PeerError
	expected int    // groups that are being made
	early    []news // of groups that may be those
}

// A report is a loss in one group.
type report struct {
	cause   *rmaerr.PeerError
	dead    int    // the rank in the group of the process that cause names, if that has died
	barrier uint64 // the first that fails
}

// On returns a node's Tracker.
func On(n *node.Node) *Tracker {
	return node.OpenOnce(n, wire.LossObject, func(n *node.Node) *Tracker {
		return &Tracker{node: n, groups: map[uint64]*Group{}, deaths: map[*node.Peer]*rmaerr.PeerError{}}
	})
}

// Expect keeps news of unknown groups until EndExpect. It must come before any other member can have opened the group.
func (t *Tracker) Expect() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expected++
}

// EndExpect follows Expect, once the group is open or never will be.
func (t *Tracker) EndExpect() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expected--; t.expected == 0 {
		t.early = nil
	}
}

// Open gives a group its members, by rank, which the caller holds until Close.
// Those that it has yet to meet are nil, and it may open the group again with them.
func (t *Tracker) Open(g *Group, members []*node.Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if g.tracker == nil {
		g.tracker = t
	}
	g.members, t.groups[g.ID] = members, g
	for _, n := range t.early {
		if n.group == g.ID {
			t.hear(g, n)
		}
	}
	for rank, peer := range members {
		if cause := t.deaths[peer]; cause != nil {
			t.learn(g, report{cause, rank, g.Owner.FirstFailing(rank)})
		} else if g.Watchful && peer.Err() != nil {
			t.learn(g, report{peer.Death(), rank, g.Owner.FirstFailing(rank)})
		}
	}
}

// Close ends the group's part in the protocol. It does nothing unless the group is open.
func (g *Group) Close() {
	if t := g.tracker; t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.groups, g.ID)
	}
}

// PeerLost implements node.LossWatcher.
func (t *Tracker) PeerLost(peer *node.Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if peer.Met() { // A busy server may always be expecting some group.
		t.early = slices.DeleteFunc(t.early, func(n news) bool { return n.from == peer })
	}
	for _, g := range t.groups {
		if g.Watchful && slices.Contains(g.members, peer) {
			t.spread(t.recordDeath(peer, peer.Death()))
			return
		}
	}
}

// learn takes step 1 and starts the others. It returns a channel that is closed after them.
func (t *Tracker) learn(g *Group, r report) <-chan struct{} {
	g.blame(r.cause, r.dead)
	broken := map[*Group]uint64{}
	if r.dead != nobody && t.groups[g.ID] == g && t.deaths[g.members[r.dead]] == nil {
		broken = t.recordDeath(g.members[r.dead], r.cause)
	}
	if other, ok := broken[g]; !ok || r.barrier < other {
		broken[g] = r.barrier
	}
	t.spread(broken)
	return g.round
}

// recordDeath blames a member of an open group in all that have it, and returns the first failing barrier of each.
func (t *Tracker) recordDeath(peer *node.Peer, cause *rmaerr.PeerError) map[*Group]uint64 {
	if t.deaths[peer] == nil {
		t.deaths[peer] = cause
		peer.AtEnd(func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			delete(t.deaths, peer)
		})
	}
	broken := map[*Group]uint64{}
	for _, g := range t.groups {
		if rank := slices.Index(g.members, peer); rank >= 0 {
			g.blame(cause, rank)
			broken[g] = g.Owner.FirstFailing(rank)
		}
	}
	return broken
}
