// Package stall lets a window's Free find out that it will never end, because the rank that it waits
// for is waiting for this one in a collective of package comm. A deferred Free leads there after an error.
//
// No collective ends before all its ranks have begun it. A wire.Stalled request has a communicator's ID
// and the number of collectives that the sender has begun on it. The reply's first argument is 1 if
// the receiver's only goroutine is in a later one.
package stall

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/wire"
)

// Collectives is how far this process has come on one communicator.
type Collectives struct {
	Begun    atomic.Uint64
	Underway atomic.Uint64 // the number of the present one, or zero
}

// collectiveFrame is on the stack of a goroutine that is in a collective.
const collectiveFrame = "/comm.(*communicator).run("

// A Detector knows the communicators of a process.
type Detector struct {
	mu            sync.Mutex
	communicators map[uint64]communicator
}

type communicator struct {
	members []*node.Peer
	*Collectives
}

// On returns a node's Detector.
func On(n *node.Node) *Detector {
	return node.OpenOnce(n, wire.StallObject, func(*node.Node) *Detector { return &Detector{communicators: map[uint64]communicator{}} })
}

// Add makes a communicator known until Remove.
func (d *Detector) Add(id uint64, members []*node.Peer, c *Collectives) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.communicators[id] = communicator{members, c}
}

// Remove undoes Add.
func (d *Detector) Remove(id uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.communicators, id)
}

// Deadlocked reports whether the program, which waits for the peer, will do so for ever.
func (d *Detector) Deadlocked(peer *node.Peer) bool {
	// Twice, because a goroutine may have begun that collective and ended meanwhile.
	return d.isAwaitedBy(peer) && soleStack() != "" && d.isAwaitedBy(peer)
}

// isAwaitedBy reports whether the peer can do nothing until this process begins a collective.
func (d *Detector) isAwaitedBy(peer *node.Peer) bool {
	d.mu.Lock()
	communicators := maps.Clone(d.communicators)
	d.mu.Unlock()
	for id, c := range communicators {
		if !slices.Contains(c.members, peer) {
			continue
		}
		link, err := peer.Connect()
		if err != nil {
			return false
		}
		var call wire.Call
		header := wire.Header{Kind: wire.Stalled, Object: wire.StallObject, Args: [3]uint64{id, c.Begun.Load()}}
		if link.Agent.Do(&call, header, nil) == nil && call.Args[0] == 1 {
			return true
		}
	}
	return false
}

// Serve implements node.Object.
func (d *Detector) Serve(_ *node.Peer, request *wire.Request) error {
	if request.Kind != wire.Stalled {
		return request.ErrUnknown()
	}
	d.mu.Lock()
	c, known := d.communicators[request.Args[0]]
	d.mu.Unlock()
	var answer [3]uint64
	if known && c.Underway.Load() > request.Args[1] && strings.Contains(soleStack(), collectiveFrame) {
		answer[0] = 1
	}
	request.Reply().Data(answer, nil)
	return nil
}
