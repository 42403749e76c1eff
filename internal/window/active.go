package window

import (
	"context"
	"sync/atomic"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/epoch"
	"github.com/shmrma/shmrma/internal/fault"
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
func (w *Window) Fence(closing bool) error {
	if atomic.LoadUint32(&w.Exposure) != 0 {
		return firstError(w.Live(), fault.New(fault.ErrEpoch, "Fence between Post and Wait"))
	}
	if atomic.LoadUint32(&w.Epoch) != Fenced {
		if err := w.beginEpoch("Fence"); err != nil {
			return err
		}
	}
	// A failed operation must not keep the others waiting, so the barrier runs anyway.
	failed := w.completeQueued()
	err := w.barrier()
	if closing {
		arch.StoreRelease32(&w.Epoch, 0)
	} else {
		arch.StoreRelease32(&w.Epoch, Fenced)
	}
	return firstError(err, failed)
}

func (w *Window) barrier() error {
	goal := w.Barriers + 1
	arch.StoreRelease64(&w.Barriers, goal)
	for _, step := range w.Steps {
		switch {
		case step.Wait && step.Counter.Load() >= goal:
		case step.Wait:
			watch := wait.Watch{Check: w.checkBarrier, NoSpin: w.Targets[step.Rank].Control == nil}
			if err := step.Counter.Await(goal, watch); err != nil {
				return err
			}
		case step.Counter != nil:
			step.Counter.Add(1)
		default:
			// Whether a lost receiver fails this barrier is for checkBarrier to say.
			_ = w.signal(&w.Targets[step.Rank], w.Rank, epoch.Arrived)
		}
	}
	return nil
}

// signal raises a counter in a target's control block.
func (w *Window) signal(t *Target, line int, signal epoch.Signal) error {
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
func (w *Window) counter(line int, signal epoch.Signal) *wait.Counter {
	return w.self().Control.Counter(line, signal)
}

// await returns once a counter has reached goal.
func (w *Window) await(ctx context.Context, counter *wait.Counter, goal uint64, byAgent bool) error {
	if counter.Load() >= goal {
		return nil
	}
	watch := w.Watch
	watch.NoSpin = byAgent
	if ctx.Done() == nil {
		return counter.Await(goal, watch)
	}
	// Check runs only before a sleep, so a wait that ends while spinning registers nothing.
	var stop func() bool
	watch.Check = func() error {
		if stop == nil {
			stop = context.AfterFunc(ctx, counter.Wake)
		}
		return firstError(w.lossError(), context.Cause(ctx))
	}
	err := counter.Await(goal, watch)
	if stop != nil {
		stop()
	}
	return err
}

// admit appends a checked group to list.
func (w *Window) admit(list []int32, ranks []int) ([]int32, error) {
	var seen []bool // needed only if the ranks do not ascend
	for i, rank := range ranks {
		if uint(rank) >= uint(len(w.Targets)) {
			return list[:0], fault.New(fault.ErrRank, "%d in a group, in a window of %d ranks", rank, len(w.Targets))
		}
		if seen == nil && i > 0 && rank <= ranks[i-1] {
			seen = append(make([]bool, 0, 256), make([]bool, len(w.Targets))...)
			for _, earlier := range list {
				seen[earlier] = true
			}
		}
		if seen != nil {
			if seen[rank] {
				return list[:0], fault.New(fault.ErrRank, "%d is twice in a group", rank)
			}
			seen[rank] = true
		}
		list = append(list, int32(rank))
	}
	return list, nil
}

// Post exposes this rank's memory to the given ranks. It does not wait.
func (w *Window) Post(ranks []int) (err error) {
	if err := w.Live(); err != nil {
		return err
	}
	if !atomic.CompareAndSwapUint32(&w.Exposure, 0, Changing) {
		return fault.New(fault.ErrEpoch, "Post between Post and Wait")
	}
	if w.Exposed, err = w.admit(w.Exposed[:0], ranks); err != nil {
		arch.StoreRelease32(&w.Exposure, 0)
		return err
	}
	for _, rank := range ranks {
		t := &w.Targets[rank]
		t.Posts++
		if t.Peer.Local() {
			w.counter(rank, epoch.Posted).Add(1)
		} else {
			err = firstError(err, w.signal(t, w.Rank, epoch.Posted))
		}
	}
	arch.StoreRelease32(&w.Exposure, Posted)
	return err
}

// Start opens an access epoch to the given ranks, once each has posted.
func (w *Window) Start(ranks []int) error {
	err := w.beginEpoch("Start")
	if err != nil {
		return err
	}
	w.Accessed, err = w.admit(w.Accessed[:0], ranks)
	for i := 0; err == nil && i < len(ranks); i++ {
		err = w.awaitPost(ranks[i])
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
func (w *Window) awaitPost(rank int) error {
	t := &w.Targets[rank]
	if !t.Peer.Local() {
		return w.await(context.Background(), w.counter(rank, epoch.Posted), t.Starts+1, true)
	}
	if _, err := t.Connect(); err != nil {
		return err
	}
	return w.await(context.Background(), t.Control.Counter(w.Rank, epoch.Posted), t.Starts+1, false)
}

// Complete ends the epoch of Start, even if it returns an operation's error.
func (w *Window) Complete() error {
	if !atomic.CompareAndSwapUint32(&w.Epoch, Grouped, Changing) {
		return w.unopened("Complete", "Start")
	}
	err := w.completeQueued()
	for _, rank := range w.Accessed {
		t := &w.Targets[rank]
		arch.StoreRelease32(&t.Access, 0)
		err = firstError(err, w.signal(t, w.Rank, epoch.Completed))
	}
	arch.StoreRelease32(&w.Epoch, 0)
	return err
}

// Wait ends the epoch of Post, once every origin has completed. After an error the epoch stays open.
func (w *Window) Wait(ctx context.Context) error {
	if !atomic.CompareAndSwapUint32(&w.Exposure, Posted, Changing) {
		return w.unopened("Wait", "Post")
	}
	for _, rank := range w.Exposed {
		t := &w.Targets[rank]
		if err := w.await(ctx, w.counter(int(rank), epoch.Completed), t.Posts, !t.Peer.Local()); err != nil {
			arch.StoreRelease32(&w.Exposure, Posted)
			return err
		}
	}
	arch.StoreRelease32(&w.Exposure, 0)
	return nil
}

// Test is Wait, if that would not block.
func (w *Window) Test() (bool, error) {
	if !atomic.CompareAndSwapUint32(&w.Exposure, Posted, Changing) {
		return false, w.unopened("Test", "Post")
	}
	lost := w.lossError() // first: an origin that completed and then exited has not failed us
	for _, rank := range w.Exposed {
		if w.counter(int(rank), epoch.Completed).Load() < w.Targets[rank].Posts {
			arch.StoreRelease32(&w.Exposure, Posted)
			return false, lost
		}
	}
	arch.StoreRelease32(&w.Exposure, 0)
	return true, nil
}
