package window

import (
	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/serve"
	"github.com/shmrma/shmrma/internal/wire"
)

// registered is a Window as the node and package loss see it.
type registered Window

// Serve implements node.Object.
func (r *registered) Serve(from *node.Peer, request *wire.Request) error {
	return r.service.Serve(from, request)
}

// register opens the window to its peers' requests, and to news of losses.
func (w *Window) register() {
	members := make([]*node.Peer, len(w.Targets))
	for rank := range members {
		members[rank] = w.Targets[rank].Peer
	}
	w.ending, w.left, w.givenUp = make(chan struct{}), make(chan struct{}), make(chan struct{})
	w.service = serve.Window{
		Node: w.Node, Members: members, Regions: w.regions, Control: w.self().Control, Lines: w.self().Lines,
		Client: &w.self().Client, Watch: &w.Watch, Lenient: w.Lenient, Left: w.left,
	}
	w.losses.ID, w.losses.Owner, w.losses.Watchful = w.ID, (*registered)(w), true
	w.Node.Open(w.ID, (*registered)(w))
	loss.On(w.Node).Open(&w.losses, members)
}

func (w *Window) isRegistered() bool { return w.left != nil }

func (w *Window) unregister() {
	if w.isRegistered() {
		w.losses.Close()
		w.Node.Close(w.ID)
		w.service.Refuse(rmaerr.ErrFreed)
	}
}

// Lookup returns the live window with this ID.
func Lookup(id uint64) (*Window, error) {
	if n := node.Running(); n != nil {
		if r, isWindow := n.Object(id).(*registered); isWindow {
			return (*Window)(r), (*Window)(r).Live()
		}
	}
	return nil, node.ErrNoObject(id)
}

func (w *Window) header(kind wire.Kind, args ...uint64) wire.Header {
	h := wire.Header{Kind: kind, Object: w.ID}
	copy(h.Args[:], args)
	return h
}
