package serve

import (
	"sync"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/wire"
)

// admission decides which requests may touch a window's memory, and lets Free outlast them.
type admission struct {
	indexing sync.Once
	isMember map[*node.Peer]bool

	entering sync.RWMutex
	refusal  error          // set by Refuse
	serving  sync.WaitGroup // requests that use the window's memory

	notified atomic.Bool // see HasNotified
}

// Serve implements node.Object.
func (w *Window) Serve(from *node.Peer, request *wire.Request) error {
	if request.Kind == wire.Leave {
		request.Reply().Later(func() error {
			<-w.Left
			return nil
		})
		return nil
	}
	if refusal := w.enter(from, request.Object); refusal != nil {
		request.Reply().Status(refusal)
		return nil
	}
	defer w.serving.Done()
	switch request.Kind {
	case wire.Transfer:
		return w.Transfer(from, request)
	case wire.Verify:
		return w.verify(request)
	case wire.Flush:
		return w.Flush(from, request)
	case wire.Adopt:
		request.Reply().Later(w.adoption(request))
		return nil
	case wire.Lock, wire.Unlock:
		return w.lock(from, request)
	case wire.Signal:
		return w.signal(from, request)
	}
	return request.ErrUnknown()
}

func (w *Window) enter(from *node.Peer, id uint64) error {
	w.indexing.Do(func() {
		w.isMember = make(map[*node.Peer]bool, len(w.Members))
		for _, member := range w.Members {
			w.isMember[member] = true
		}
	})
	if !w.isMember[from] {
		return node.ErrNoObject(id)
	}
	w.entering.RLock()
	defer w.entering.RUnlock()
	if w.refusal == nil {
		w.serving.Add(1)
	}
	return w.refusal
}

// Refuse answers all further requests but Leave with an error, and returns once none uses the window's memory.
func (w *Window) Refuse(with error) {
	w.entering.Lock()
	w.refusal = with
	w.entering.Unlock()
	w.serving.Wait()
}
