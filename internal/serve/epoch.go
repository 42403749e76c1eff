package serve

import (
	"cmp"
	"context"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// An origin on another node cannot map the control block, so the agent takes its locks and raises its counters.

// signal raises a counter.
func (w *Window) signal(from *node.Peer, request *wire.Request) error {
	line, signal := request.Args[0], request.Args[1]
	if line >= w.Lines || signal >= uint64(syncblock.Signals) {
		return rmaerr.New(rmaerr.ErrProtocol, "signal %d on line %d of %d", signal, line, w.Lines)
	}
	if syncblock.Signal(signal) == syncblock.Notified {
		if w.notified.Store(true); w.failed(from) {
			return nil // the data that it would announce has not arrived
		}
	}
	w.Control.Counter(int(line), syncblock.Signal(signal)).Add(max(request.Args[2], 1))
	return nil
}

// HasNotified reports whether a notification has ever come through the agent.
func (w *Window) HasNotified() bool { return w.notified.Load() }

// lock serves Lock and Unlock.
func (w *Window) lock(from *node.Peer, request *wire.Request) error {
	lock, weight, how := &w.Control.Lock, syncblock.Weight(request.Args[0]), syncblock.Manner(request.Args[1])
	var busy uint64
	switch {
	case weight != syncblock.Exclusive && weight != syncblock.Shared || how > syncblock.Retracting:
		return rmaerr.New(rmaerr.ErrProtocol, "a lock of weight %d, in manner %d", request.Args[0], how)
	case request.Kind == wire.Unlock:
		lock.Release(weight)
	case how == syncblock.Trying:
		if _, granted := lock.Try(weight); !granted {
			busy = 1
		}
	case how == syncblock.Retracting:
		if cancel, waits := w.queued.Load(from); waits {
			(*cancel.(*context.CancelFunc))()
		}
	default:
		if ticket := lock.Request(weight); !lock.Granted(weight, ticket) {
			w.awaitTicket(from, request, weight, ticket)
			return nil
		}
	}
	request.Reply().Data([3]uint64{busy}, nil)
	return nil
}

// awaitTicket answers once the ticket is granted, or else has left the queue.
func (w *Window) awaitTicket(from *node.Peer, request *wire.Request, weight syncblock.Weight, ticket uint32) {
	ctx, cancel := context.WithCancel(context.Background())
	w.queued.Store(from, &cancel)
	w.serving.Add(1)
	request.Reply().Later(func() error {
		defer w.serving.Done()
		defer cancel()
		defer w.queued.CompareAndDelete(from, &cancel)
		lock, watch := &w.Control.Lock, wait.Watch{Check: w.Watch.Check, NoSpin: true}
		err := lock.Await(ctx, weight, ticket, watch)
		if err != nil && !lock.Retract(weight, ticket) {
			return cmp.Or(lock.PassOn(weight, ticket, watch), err)
		}
		return err
	})
}
