package window

import (
	"sync"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/serve"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/wire"
)

// clients is the window as the agent serves it.
type clients struct {
	service serve.Window
	serving sync.WaitGroup // requests that use the window's memory
	visited atomic.Bool    // the agent has raised a notification counter
	leaving chan struct{}  // closed once this rank has finished with the others' memory

	left      sync.Once // closes leaving
	withdrawn bool      // its memory is not to be touched any more; under the registry's lock

	indexing sync.Once
	ranks    map[*node.Peer]int
}

var registry struct {
	sync.RWMutex
	windows  map[uint64]*Window
	openings int    // calls of Open under way
	early    []news // of windows that those may be making
}

func countOpenings(change int) {
	registry.Lock()
	defer registry.Unlock()
	if registry.openings += change; registry.openings == 0 {
		registry.early = nil
	}
}

// Lookup returns the live window with this ID.
func Lookup(id uint64) (*Window, error) {
	registry.RLock()
	defer registry.RUnlock()
	w := registry.windows[id]
	if w == nil {
		return nil, unknown(id)
	}
	return w, w.Live()
}

func unknown(id uint64) error {
	return rmaerr.New(rmaerr.ErrFreed, "no window of this process has the ID %#x", id)
}

func (w *Window) register() {
	w.service = serve.Window{Node: w.Node, Regions: w.regions, Client: &w.self().Client, Watch: &w.Watch, Lenient: w.Lenient}
	w.leaving = make(chan struct{})
	w.ending, w.givenUp = make(chan struct{}), make(chan struct{})
	registry.Lock()
	defer registry.Unlock()
	if registry.windows == nil {
		registry.windows = map[uint64]*Window{}
		w.Node.OnLoss(mournEverywhere)
		serve.WhileWaiting(&w.self().Client.Arena.Queue)
	}
	registry.windows[w.ID] = w
	for _, n := range registry.early {
		if n.window == w.ID {
			w.hear(n)
		}
	}
	for rank := range w.Targets {
		w.mourn(w.Targets[rank].Peer)
	}
}

func (v *clients) leaveOnce() { v.left.Do(func() { close(v.leaving) }) }

func (w *Window) unregister() {
	registry.Lock()
	if registry.windows[w.ID] == w {
		delete(registry.windows, w.ID)
	}
	registry.Unlock()
	w.serving.Wait()
}

func mournEverywhere(peer *node.Peer) {
	registry.RLock()
	defer registry.RUnlock()
	for _, w := range registry.windows {
		w.mourn(peer)
	}
}

func (w *Window) rankOf(peer *node.Peer) (rank int, member bool) {
	w.indexing.Do(func() {
		w.ranks = make(map[*node.Peer]int, len(w.Targets))
		for rank := range w.Targets {
			w.ranks[w.Targets[rank].Peer] = rank
		}
	})
	rank, member = w.ranks[peer]
	return rank, member
}

func (w *Window) header(kind wire.Kind, args ...uint64) wire.Header {
	h := wire.Header{Kind: kind, Object: w.ID}
	copy(h.Args[:], args)
	return h
}

func init() {
	node.Handle(wire.Lost, serveLost)
	node.Handle(wire.Leave, serveLeave)
	node.Handle(wire.Poll, serve.OnCall)
	for kind, handle := range map[wire.Kind]func(*Window, *node.Peer, *wire.Request) error{
		wire.Transfer: func(w *Window, from *node.Peer, r *wire.Request) error { return w.service.Transfer(from, r) },
		wire.Verify:   func(w *Window, from *node.Peer, r *wire.Request) error { return w.service.Verify(from, r) },
		wire.Flush:    func(w *Window, from *node.Peer, r *wire.Request) error { return w.service.Flush(from, r) },
		wire.Adopt:    (*Window).serveAdopt,
		wire.Lock:     (*Window).serveLock,
		wire.Unlock:   (*Window).serveLock,
		wire.Signal:   (*Window).serveSignal,
	} {
		node.Handle(kind, func(from *node.Peer, request *wire.Request) error {
			w, refusal := enter(request.Object, from)
			if refusal != nil {
				request.Reply().Status(refusal)
				return nil
			}
			defer w.serving.Done()
			return handle(w, from, request)
		})
	}
}

// enter keeps a window from being dismantled, if the peer is one of its ranks.
func enter(id uint64, from *node.Peer) (*Window, error) {
	registry.RLock()
	defer registry.RUnlock()
	w := registry.windows[id]
	if w == nil {
		return nil, unknown(id)
	}
	if _, member := w.rankOf(from); !member {
		return nil, unknown(id)
	}
	if w.withdrawn {
		return nil, w.first.Load()
	}
	w.serving.Add(1)
	return w, nil
}

// later answers a request with the result of work, without holding up its connection.
func (w *Window) later(request *wire.Request, work func() error) {
	w.serving.Add(1)
	request.Reply().Later(func() error {
		defer w.serving.Done()
		return work()
	})
}

func (w *Window) serveAdopt(_ *node.Peer, request *wire.Request) error {
	request.Reply().Later(w.service.Adoption(request))
	return nil
}

func (w *Window) serveSignal(from *node.Peer, request *wire.Request) error {
	line, signal := request.Args[0], request.Args[1]
	if line >= w.self().Lines || signal >= uint64(syncblock.Signals) {
		return rmaerr.New(rmaerr.ErrProtocol, "signal %d on line %d of %d", signal, line, w.self().Lines)
	}
	if syncblock.Signal(signal) == syncblock.Notified {
		if w.visited.Store(true); w.service.Failed(from) {
			return nil // the data that it would announce has not arrived
		}
	}
	w.self().Control.Counter(int(line), syncblock.Signal(signal)).Add(max(request.Args[2], 1))
	return nil
}

func serveLeave(_ *node.Peer, request *wire.Request) error {
	registry.RLock()
	w := registry.windows[request.Object]
	registry.RUnlock()
	request.Reply().Later(func() error {
		if w != nil {
			<-w.leaving
		}
		return nil
	})
	return nil
}
