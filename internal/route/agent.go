package route

import (
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// backlog tracks the operations that have gone to a target's agent.
type backlog struct {
	sent, flushed atomic.Uint64
	fetched       atomic.Uint64 // the value of sent at the newest that has a result
	adoptable     atomic.Bool   // the region last used, so that waiting for the agent counts towards that
	// A mapped operation could overtake a queued one. Once this is set, either
	// drainAgent or the sender sees the other's work, and flushes.
	overtaken atomic.Bool
}

// send queues a transfer at the agent. The operand may be reused on return.
func (t *Target) send(agent *wire.Client, x *transfer.Transfer) (last *wire.Call, err error) {
	b := transfer.StartBatches(x)
	defer b.Release()
	var sink func([]byte)
	if x.ResultSize(1) != 0 && !x.Result.Dense {
		result, base := new(layout.Walker), x.Result.Base
		result.Reset(x.Result.Type, x.Result.Count)
		sink = func(packed []byte) { result.Unpack(base, packed) }
	}
	for b.Next(x) {
		if b.Offset == 0 && b.Size < x.Size && t.Window.Dynamic && !t.Peer.Local() {
			// The agent checks frame by frame, and a bad range must change nothing.
			if err := t.verifyRemotely(agent, x); err != nil {
				return nil, err
			}
		}
		header := b.Header(wire.Transfer, t.Window.ID)
		header.Flags = x.Flags()
		if size := x.ResultSize(b.Size); size == 0 {
			err = agent.Post(header, wire.SliceBytes(b.Runs), b.PackedOperand(x))
		} else {
			if last = (&wire.Call{Sink: sink, Size: size}); sink == nil {
				last.Into = x.Result.Bytes(b.Offset, size)
			}
			if x.Blocking {
				header.Args[transfer.ArgBlocking] = 1
			}
			err = agent.Start(last, header, wire.SliceBytes(b.Runs), b.PackedOperand(x))
		}
		if err != nil {
			return nil, err
		}
	}
	return last, t.noteSent(x, last)
}

func (t *Target) noteSent(x *transfer.Transfer, last *wire.Call) error {
	if x.Blocking {
		return nil // complete before the caller's next operation
	}
	if sent := t.noteQueued(); last != nil {
		raise(&t.backlog.fetched, sent)
	}
	if t.backlog.overtaken.Load() && x.Mode >= transfer.Accumulate {
		return t.Flush()
	}
	return nil
}

func (t *Target) verifyRemotely(agent *wire.Client, x *transfer.Transfer) error {
	var calls []*wire.Call
	err := t.verify(x, func(b *transfer.Batch) error {
		calls = append(calls, new(wire.Call))
		return agent.Start(calls[len(calls)-1], b.Header(wire.Verify, t.Window.ID), wire.SliceBytes(b.Runs), nil)
	})
	for _, call := range calls {
		if err == nil {
			err = agent.Wait(call)
		}
	}
	return err
}

// Follow sends a request that the agent serves after the queued operations, and that a flush covers.
func (t *Target) Follow(header wire.Header) error {
	link, err := t.Connect()
	if err != nil {
		return err
	}
	if err := link.Agent.Send(header, nil); err != nil {
		return err
	}
	t.noteQueued()
	return nil
}

// Agent returns the connection to the owner's agent. Connect must have succeeded.
func (t *Target) Agent() *wire.Client { return t.link.Load().Agent }

// drainAgent drains the agent's route before an operation takes a mapped one.
func (t *Target) drainAgent() error {
	if !t.backlog.overtaken.Load() {
		t.backlog.overtaken.Store(true)
	}
	return t.Flush()
}

// Flushing is a flush under way.
type Flushing struct {
	target *Target
	call   *wire.Call
	sent   uint64
	since  time.Duration
	err    error
}

// StartFlush asks the agent to confirm the operations sent so far, if there are any.
func (t *Target) StartFlush() Flushing {
	f := t.queueFlush()
	if f.call != nil && f.err == nil {
		f.err = t.Agent().Push()
	}
	return f
}

func (t *Target) queueFlush() Flushing {
	sent := t.backlog.sent.Load()
	if t.backlog.flushed.Load() >= sent {
		return Flushing{}
	}
	f := Flushing{target: t, call: new(wire.Call), sent: sent, since: wait.Clock()}
	f.err = t.Agent().Start(f.call, wire.Header{Kind: wire.Flush, Object: t.Window.ID}, nil, nil)
	return f
}

// Wait returns once those operations are complete, with the first error among them.
func (f Flushing) Wait() error {
	if f.call == nil || f.err != nil {
		return f.err
	}
	err := f.target.Agent().Wait(f.call)
	f.target.noteFlushed(f.sent)
	if f.target.backlog.adoptable.Load() {
		f.target.meter.count(f.since, 0, 1)
	}
	return err
}

// Flush completes queued operations at the target.
func (t *Target) Flush() error { return t.queueFlush().Wait() }

// FlushLocal returns once queued operations have delivered their results.
func (t *Target) FlushLocal() error {
	if t.backlog.flushed.Load() >= t.backlog.fetched.Load() {
		return nil
	}
	return t.Flush()
}

func raise(count *atomic.Uint64, to uint64) {
	for old := count.Load(); old < to && !count.CompareAndSwap(old, to); {
		old = count.Load()
	}
}

// Await returns the outcome of a call that Do has returned.
func (t *Target) Await(call *wire.Call) error {
	select {
	case <-call.Done():
		return call.Err
	default:
	}
	if t.backlog.adoptable.Load() {
		defer t.meter.count(wait.Clock(), 0, 1)
	}
	return t.link.Load().Agent.Wait(call)
}

// Pending reports whether operations may still be queued at the agent.
func (t *Target) Pending() bool { return t.backlog.flushed.Load() < t.backlog.sent.Load() }
