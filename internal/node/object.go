package node

import (
	"maps"
	"slices"
	"sync"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// An Object is open on a Node under an ID, and gets the requests that name that ID.
type Object interface {
	// Serve serves one request. A peer's requests are served in order, so one that
	// must wait uses Reply.Later. An error ends the connection and loses the peer.
	Serve(from *Peer, request *wire.Request) error
}

// A LossWatcher is an Object that is also told of each peer whose Err has become an error.
type LossWatcher interface {
	Object
	PeerLost(*Peer)
}

type objects struct {
	sync.RWMutex
	byID map[uint64]Object
}

// Open makes an object known under an ID that no other has.
func (n *Node) Open(id uint64, object Object) {
	n.objects.Lock()
	defer n.objects.Unlock()
	n.objects.byID[id] = object
}

// Close undoes Open. Requests that have reached the object may still be running.
func (n *Node) Close(id uint64) {
	n.objects.Lock()
	defer n.objects.Unlock()
	delete(n.objects.byID, id)
}

// Object returns what is open under an ID, or nil.
func (n *Node) Object(id uint64) Object {
	n.objects.RLock()
	defer n.objects.RUnlock()
	return n.objects.byID[id]
}

// OpenOnce returns the object of which a node has one, under one of package wire's IDs. The first caller creates it.
func OpenOnce[T Object](n *Node, id uint64, create func(*Node) T) T {
	if object := n.Object(id); object != nil {
		return object.(T)
	}
	n.objects.Lock()
	defer n.objects.Unlock()
	if n.objects.byID[id] == nil {
		n.objects.byID[id] = create(n)
	}
	return n.objects.byID[id].(T)
}

// ErrNoObject answers a request for an ID that is not open. Only windows are ever closed.
func ErrNoObject(id uint64) error {
	return rmaerr.New(rmaerr.ErrFreed, "no window of this process has the ID %#x", id)
}

func (n *Node) dispatch(from *Peer, request *wire.Request) error {
	switch {
	case request.Kind == 0 || request.Kind >= wire.Kinds:
		return request.ErrUnknown()
	case request.Kind == wire.DropPages:
		from.serveDrop(request)
		return nil
	}
	if object := n.Object(request.Object); object != nil {
		return object.Serve(from, request)
	}
	request.Reply().Status(ErrNoObject(request.Object))
	return nil
}

func (n *Node) tellWatchers(lost *Peer) {
	n.objects.RLock()
	open := slices.Collect(maps.Values(n.objects.byID))
	n.objects.RUnlock()
	for _, object := range open {
		if watcher, watches := object.(LossWatcher); watches {
			watcher.PeerLost(lost)
		}
	}
}
