package window

import (
	"context"
	"sync/atomic"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// Step is one action of this rank's barrier: raise Counter, or wait until it reaches the barrier's number.
type Step struct {
	Counter *wait.Counter // nil if it is on another node
	Wait    bool
	Rank    int
}

// Fence completes this rank's operations and waits until all ranks have done so.
// Unless closing is set, it opens an epoch in which every rank may be accessed.
//
// It sets fencing in place of a pin, with no atomic operation, and before it can be preempted.
//
//go:nosplit
func (c *Caller) Fence(closing bool) error {
	w := c.Window
	if w.ended.Load() {
		return w.errFreed()
	}
	arch.StoreRelease32(&w.fencing, 1)
	err := c.fence(closing)
	arch.StoreRelease32(&w.fencing, 0)
	return err
}

func (c *Caller) fence(closing bool) error {
	w := c.Window
	if atomic.LoadUint32(&w.Exposure) != 0 {
		return firstError(w.Live(), rmaerr.New(rmaerr.ErrEpoch, "Fence between Post and Wait"))
	}
	before, after := atomic.LoadUint32(&w.Epoch), uint32(Fenced)
	if before != Fenced {
		if err := w.beginEpoch("Fence"); err != nil {
			return err
		}
		before = Changing
	}
	// A failed operation must not keep the others waiting, so the barrier runs anyway.
	failed := c.completeQueued()
	var err error
	if !c.cancelled(failed) { // else they are incomplete, and no rank may pass
		err = c.barrier()
	}
	if closing {
		after = 0
	}
	if after != before {
		atomic.CompareAndSwapUint32(&w.Epoch, before, after) // unless Free has begun
	}
	return firstError(err, failed)
}

func (c *Caller) barrier() error {
	w := c.Window
	goal := w.Barriers + 1
	arch.StoreRelease64(&w.Barriers, goal)
	for _, step := range w.Steps {
		switch {
		case step.Wait && step.Counter.Load() >= goal:
		case step.Wait:
			watch := wait.Watch{Check: w.checkFence, Jobs: w.Watch.Jobs, NoSpin: w.Targets[step.Rank].Control == nil}
			var err error
			if c.ctx == nil {
				err = step.Counter.Await(goal, watch)
			} else {
				err = c.breakIfCancelled(step.Counter.AwaitContext(c.ctx, goal, watch))
			}
			if err != nil {
				return err
			}
		case step.Counter != nil:
			step.Counter.Add(1)
		default:
			// Whether a lost receiver fails this barrier is for checkBarrier to say.
			if err := c.signal(&w.Targets[step.Rank], w.Rank, syncblock.Arrived); c.cancelled(err) {
				return err
			}
		}
		if step.Wait && step.Counter.Load() >= lastBarrier {
			if err := w.checkSender(step, goal); err != nil {
				return err
			}
		}
	}
	return nil
}

// signal raises a counter in a target's control block.
func (c *Caller) signal(t *Target, line int, signal syncblock.Signal) error {
	w := c.Window
	switch {
	case t.mapped():
		t.Control.Counter(line, signal).Add(1)
		return nil
	case c.ctx == nil:
		return w.signal(t, line, signal)
	}
	return c.orBreak(func() error { return w.signal(t, line, signal) })
}

func (w *Window) signal(t *Target, line int, signal syncblock.Signal) error {
	link, err := t.Connect()
	if err != nil {
		return err
	}
	if t.Control == nil {
		return link.Agent.Send(w.header(wire.Signal, uint64(line), uint64(signal)), nil)
	}
	t.Control.Counter(line, signal).Add(1)
	return nil
}

// counter returns one of the counters in this rank's control block.
func (w *Window) counter(line int, signal syncblock.Signal) *wait.Counter {
	return w.self().Control.Counter(line, signal)
}

// await returns once a counter has reached goal.
func (w *Window) await(ctx context.Context, counter *wait.Counter, goal uint64, byAgent bool) error {
	if counter.Load() >= goal {
		return nil
	}
	return counter.AwaitContext(ctx, goal, wait.Watch{Check: w.interruption, Jobs: w.Watch.Jobs, NoSpin: byAgent})
}

// admit appends a checked group to list.
func (w *Window) admit(list []int32, ranks []int) ([]int32, error) {
	var seen []bool // needed only if the ranks do not ascend
	for i, rank := range ranks {
		if uint(rank) >= uint(len(w.Targets)) {
			return list[:0], rmaerr.New(rmaerr.ErrRank, "%d in a group, in a window of %d ranks", rank, len(w.Targets))
		}
		if seen == nil && i > 0 && rank <= ranks[i-1] {
			seen = append(make([]bool, 0, 256), make([]bool, len(w.Targets))...)
			for _, earlier := range list {
				seen[earlier] = true
			}
		}
		if seen != nil {
			if seen[rank] {
				return list[:0], rmaerr.New(rmaerr.ErrRank, "%d is twice in a group", rank)
			}
			seen[rank] = true
		}
		list = append(list, int32(rank))
	}
	return list, nil
}

// Post exposes this rank's memory to the given ranks. It does not wait.
func (c *Caller) Post(ranks []int) (err error) {
	w := c.Window
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	if !atomic.CompareAndSwapUint32(&w.Exposure, 0, Changing) {
		return rmaerr.New(rmaerr.ErrEpoch, "Post between Post and Wait")
	}
	if w.Exposed, err = w.admit(w.Exposed[:0], ranks); err != nil {
		arch.StoreRelease32(&w.Exposure, 0)
		return err
	}
	for _, rank := range ranks {
		t := &w.Targets[rank]
		t.Posts++
		if t.Peer.Local() {
			w.counter(rank, syncblock.Posted).Add(1)
		} else {
			err = firstError(err, c.signal(t, w.Rank, syncblock.Posted))
		}
	}
	arch.StoreRelease32(&w.Exposure, Posted)
	return err
}

// Start opens an access epoch to the given ranks, once each has posted.
func (c *Caller) Start(ranks []int) error {
	w := c.Window
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	err := w.beginEpoch("Start")
	if err != nil {
		return err
	}
	w.Accessed, err = w.admit(w.Accessed[:0], ranks)
	for i := 0; err == nil && i < len(ranks); i++ {
		err = c.awaitPost(ranks[i])
	}
	if err != nil {
		arch.StoreRelease32(&w.Epoch, 0)
		return err
	}
	for _, rank := range ranks {
		w.Targets[rank].Starts++
		arch.StoreRelease32(&w.Targets[rank].Access, Started)
	}
	arch.StoreRelease32(&w.Epoch, Grouped)
	return nil
}

// awaitPost reads a node-mate's post from the line that Complete then writes. One
// line that goes back and forth is quicker than one for each direction.
func (c *Caller) awaitPost(rank int) error {
	w := c.Window
	t := &w.Targets[rank]
	if !t.Peer.Local() {
		return w.await(c.context(), w.counter(rank, syncblock.Posted), t.Starts+1, true)
	}
	if err := c.connect(t); err != nil {
		return err
	}
	return w.await(c.context(), t.Control.Counter(w.Rank, syncblock.Posted), t.Starts+1, false)
}

// Complete ends the epoch of Start, even if it returns an operation's error.
func (c *Caller) Complete() error {
	w := c.Window
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	if !atomic.CompareAndSwapUint32(&w.Epoch, Grouped, Changing) {
		return w.unopened("Complete", "Start")
	}
	err := c.completeQueued()
	incomplete := c.cancelled(err)
	for _, rank := range w.Accessed {
		t := &w.Targets[rank]
		arch.StoreRelease32(&t.Access, 0)
		if !incomplete {
			err = firstError(err, c.signal(t, w.Rank, syncblock.Completed))
		}
	}
	arch.StoreRelease32(&w.Epoch, 0)
	return err
}

// Wait ends the epoch of Post, once every origin has completed. After an error the epoch stays open.
func (w *Window) Wait(ctx context.Context) error {
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	if !atomic.CompareAndSwapUint32(&w.Exposure, Posted, Changing) {
		return w.unopened("Wait", "Post")
	}
	for _, rank := range w.Exposed {
		t := &w.Targets[rank]
		if err := w.await(ctx, w.counter(int(rank), syncblock.Completed), t.Posts, !t.Peer.Local()); err != nil {
			arch.StoreRelease32(&w.Exposure, Posted)
			return err
		}
	}
	arch.StoreRelease32(&w.Exposure, 0)
	return nil
}

// Test is Wait, if that would not block.
func (w *Window) Test() (bool, error) {
	if !w.pin() {
		return false, w.errFreed()
	}
	defer w.unpin()
	if !atomic.CompareAndSwapUint32(&w.Exposure, Posted, Changing) {
		return false, w.unopened("Test", "Post")
	}
	lost := w.lossError() // first: an origin that completed and then exited has not failed us
	for _, rank := range w.Exposed {
		if w.counter(int(rank), syncblock.Completed).Load() < w.Targets[rank].Posts {
			arch.StoreRelease32(&w.Exposure, Posted)
			return false, lost
		}
	}
	arch.StoreRelease32(&w.Exposure, 0)
	return true, nil
}
