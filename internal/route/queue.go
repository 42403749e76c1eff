package route

import (
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/wire"
)

// A Transfer frame has the Action in its Flags, and these Args. Its payload is the
// runs, then the operand. A Verify frame has the runs alone.
const (
	argRuns     = iota // how many
	argSize            // bytes in them
	argBlocking        // 1 if an error needs no second report at the next Flush
)

// queue tracks the operations that have gone to a target's agent.
type queue struct {
	sent, flushed atomic.Uint64
	fetched       atomic.Uint64 // the value of sent at the newest that has a result
	adoptable     atomic.Bool   // the region last used, so that waiting for the agent counts towards that
	// A mapped operation could overtake a queued one. Once this is set, either
	// leaveQueue or the sender sees the other's work, and flushes.
	overtaken atomic.Bool
}

// send queues a transfer at the agent. The operand may be reused on return.
func (t *Target) send(agent *wire.Client, x *Transfer) (last *wire.Call, err error) {
	b := startBatches(x)
	defer batches.Put(b)
	var sink func([]byte)
	if x.resultSize(1) != 0 && !x.Result.Dense {
		result, base := new(layout.Walker), x.Result.Base
		result.Reset(x.Result.Type, x.Result.Count)
		sink = func(packed []byte) { result.Unpack(base, packed) }
	}
	for b.next(x) {
		if b.offset == 0 && b.size < x.Size && t.Window.Dynamic && !t.Peer.Local() {
			// The agent checks frame by frame, and a bad range must change nothing.
			if err := t.verifyRemotely(agent, x); err != nil {
				return nil, err
			}
		}
		header := t.frame(wire.Transfer, b.runs, b.size)
		header.Flags = [3]uint8{uint8(x.Mode), uint8(x.Op), uint8(x.Kind)}
		if size := x.resultSize(b.size); size == 0 {
			err = agent.Post(header, wire.SliceBytes(b.runs), b.packedOperand(x))
		} else {
			if last = (&wire.Call{Sink: sink, Size: size}); sink == nil {
				last.Into = x.Result.bytes(b.offset, size)
			}
			if x.Blocking {
				header.Args[argBlocking] = 1
			}
			err = agent.Start(last, header, wire.SliceBytes(b.runs), b.packedOperand(x))
		}
		if err != nil {
			return nil, err
		}
	}
	return last, t.noteSent(x, last)
}

func (t *Target) noteSent(x *Transfer, last *wire.Call) error {
	if x.Blocking {
		return nil // complete before the caller's next operation
	}
	if sent := t.noteQueued(); last != nil {
		raise(&t.queue.fetched, sent)
	}
	if t.queue.overtaken.Load() && x.Mode >= Accumulate {
		return t.Flush()
	}
	return nil
}

func (t *Target) frame(kind wire.Kind, runs []layout.Run, size int) wire.Header {
	return wire.Header{Kind: kind, Object: t.Window.ID, Args: [3]uint64{argRuns: uint64(len(runs)), argSize: uint64(size)}}
}

func (t *Target) verifyRemotely(agent *wire.Client, x *Transfer) error {
	var calls []*wire.Call
	err := t.verify(x, func(runs []layout.Run) error {
		size := 0
		for _, run := range runs {
			size += run.Block * run.Count
		}
		calls = append(calls, new(wire.Call))
		return agent.Start(calls[len(calls)-1], t.frame(wire.Verify, runs, size), wire.SliceBytes(runs), nil)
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

// leaveQueue drains the agent's route before an operation takes a mapped one.
func (t *Target) leaveQueue() error {
	if !t.queue.overtaken.Load() {
		t.queue.overtaken.Store(true)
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
	sent := t.queue.sent.Load()
	if t.queue.flushed.Load() >= sent {
		return Flushing{}
	}
	f := Flushing{target: t, call: new(wire.Call), sent: sent, since: clock()}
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
	if f.target.queue.adoptable.Load() {
		f.target.heat.lose(f.since, 0, 1)
	}
	return err
}

// Flush completes queued operations at the target.
func (t *Target) Flush() error { return t.queueFlush().Wait() }

// FlushLocal returns once queued operations have delivered their results.
func (t *Target) FlushLocal() error {
	if t.queue.flushed.Load() >= t.queue.fetched.Load() {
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
	if t.queue.adoptable.Load() {
		defer t.heat.lose(clock(), 0, 1)
	}
	return t.link.Load().Agent.Wait(call)
}

// Pending reports whether operations may still be queued at the agent.
func (t *Target) Pending() bool { return t.queue.flushed.Load() < t.queue.sent.Load() }
