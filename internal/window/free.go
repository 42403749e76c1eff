package window

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// lastBarrier is the number of Free's barrier. It is odd, so that adding it changes a futex.
const lastBarrier = 1<<62 + 1

// holdings is a window's part of the heap.
type holdings struct {
	control, data heap.Block
	whole         heap.Block    // on rank 0 of a contiguous window
	wholeMapping  *heap.Mapping // on its other ranks
	wholePlace    node.Place
	wholeSize     int
}

// leaving is how far this rank has come with Free or Close.
type leaving struct {
	left     chan struct{} // closed once it has finished with the others' memory
	leftOnce sync.Once
	givenUp  chan struct{} // closed once it will not wait for the others any more
	givingUp sync.Once
	asking   atomic.Bool // whether Free is deadlocked
}

func (l *leaving) markLeft() { l.leftOnce.Do(func() { close(l.left) }) }

// Free ends any epoch of this rank, waits until no other can touch its memory, and
// makes that memory private again. The window is gone even if Free returns an error.
func (w *Window) Free() error { return w.free(w.checkBarrier) }

// FreeOrPause is Free for a caller that takes long waits upon itself. If it returns a counter, it must
// be called again once that has reached the goal, or WaitErr(goal) has returned an error.
func (w *Window) FreeOrPause() (awaited *wait.Counter, goal uint64, err error) {
	const patience = 16 // checks, of which there is one before each nap
	checks := 0
	err = w.free(func() error {
		lost := w.checkBarrier()
		if checks++; lost == nil && checks > patience {
			return errPaused
		}
		return lost
	})
	if w.paused != nil {
		return w.paused.steps[0].Counter, lastBarrier, nil
	}
	return nil, 0, err
}

var errPaused = errors.New("paused")

// A departure is a Free under way.
type departure struct {
	failed, lost error
	fences       uint64
	steps        []Step // that remain of the final barrier
}

func (w *Window) free(check func() error) error {
	var d departure
	if w.paused != nil {
		d, w.paused = *w.paused, nil
	} else if w.end() {
		d = w.depart()
	} else {
		return w.Live()
	}
	if d.lost == nil {
		err := w.finalBarrier(&d, check)
		if errors.Is(err, errPaused) {
			w.paused = new(d)
			return nil
		}
		d.lost = err
	}
	if d.lost == nil {
		w.dismantle(true)
		return d.failed
	}
	w.finishBroken(d.fences + 1)
	return d.lost
}

// finishBroken is the rest of Free after a loss. Only a death makes it wait for the survivors.
func (w *Window) finishBroken(fence uint64) {
	first := w.losses.First()
	if w.losses.Break(first, fence); !loss.HasQuit(first) {
		others := make(chan bool, 1)
		go func() { others <- w.awaitLeaving() }()
		select {
		case alone := <-others:
			w.dismantle(alone)
			return
		case <-w.givenUp:
		}
	}
	w.walkAway(func() uint64 { return fence })
}

// depart finishes with the other ranks' memory.
func (w *Window) depart() departure {
	locks := w.quiesce()
	failed := w.completeAll()
	for rank, access := range locks {
		failed = cmp.Or(failed, w.release(&w.Targets[rank], access))
	}
	if w.cut.Load() {
		w.fail(rmaerr.New(rmaerr.ErrEpoch, "it called Free during its own Fence"))
	}
	w.withdrawing.Wait()
	w.pointers.Invalidate(w.Node.Caches)
	w.markLeft()
	// An error that has sent this rank here is what the others must hear, and not that it has called Free.
	lost := w.losses.Check(atomic.LoadUint64(&w.Barriers) + 1)
	return departure{failed, lost, atomic.SwapUint64(&w.Barriers, lastBarrier), w.Steps}
}

// finalBarrier is a barrier that no fence's signal satisfies. After a loss, one rank may
// have an error and be here, while another is in a fence and will use the window again.
func (w *Window) finalBarrier(d *departure, check func() error) error {
	for ; len(d.steps) > 0; d.steps = d.steps[1:] {
		step := d.steps[0]
		switch t := &w.Targets[step.Rank]; {
		case step.Wait:
			watch := wait.Watch{Check: check, Progress: w.progress, Jobs: w.Watch.Jobs, NoSpin: t.Control == nil}
			if !w.Hosted {
				watch.Check = w.suspect(step, d.fences, check)
			}
			if err := step.Counter.Await(lastBarrier, watch); err != nil {
				return err
			}
		case step.Counter != nil:
			step.Counter.Add(lastBarrier)
		default:
			_ = t.Agent().Send(w.header(wire.Signal, uint64(w.Rank), uint64(syncblock.Arrived), lastBarrier), nil) // as in a fence
		}
	}
	return nil
}

// awaitLeaving replaces the barrier once a rank is lost. It reports whether every other
// rank is known to have finished with this one's memory.
func (w *Window) awaitLeaving() (alone bool) {
	var unsure atomic.Bool
	var calls sync.WaitGroup
	for rank := range w.Targets {
		if rank == w.Rank {
			continue
		}
		calls.Go(func() {
			peer := w.Targets[rank].Peer
			link, err := peer.Connect()
			if err == nil {
				err = link.Agent.Do(new(wire.Call), w.header(wire.Leave), nil)
			}
			// A rank that has no such window has left it. Those on other nodes come only through the agent.
			if err != nil && !errors.Is(err, rmaerr.ErrFreed) && peer.Local() && !peer.Ended() {
				unsure.Store(true)
			}
		})
	}
	calls.Wait()
	return !unsure.Load()
}

// abandon undoes a failed Open.
func (w *Window) abandon(cause error) {
	w.ended.Store(true)
	atomic.StoreUint32(&w.Epoch, Freed)
	_, disputed := errors.AsType[gatherError](cause)
	if disputed = disputed && w.isRegistered(); disputed {
		// Open may have succeeded elsewhere, and those ranks must not wait for this one.
		culprit, named := errors.AsType[*rmaerr.PeerError](cause)
		if !named {
			culprit = &rmaerr.PeerError{Rank: int(w.Node.Endpoint.Rank), Cause: cause}
		}
		w.losses.Break(culprit, 1)
	}
	if w.isRegistered() {
		w.markLeft()
	}
	w.dismantle(!disputed)
}

// dismantle gives back what the window holds. Unless this rank is alone with its
// memory, the heap's blocks are not reused, so that a late write does no harm.
func (w *Window) dismantle(alone bool) {
	partner := w.partner()
	partner.Hold()
	defer partner.Release()
	w.unregister()
	if alone && w.losses.First() != nil {
		w.reclaimFromDead()
	}
	w.releaseMappings()
	for rank := range w.Targets {
		w.Targets[rank].Close()
	}
	switch {
	case w.regions == nil:
	case alone:
		w.freeBlocks()
	case partner != nil && len(w.Targets) == 2:
		w.regions.Withdraw()
		partner.AtEnd(w.freeBlocks)
	default:
		w.regions.Abandon()
	}
}

func (w *Window) freeBlocks() {
	w.regions.Close()
	for _, block := range [...]heap.Block{w.control, w.data, w.whole} {
		w.Node.Heap.Free(block)
	}
}

func (w *Window) releaseMappings() {
	for rank := range w.Targets {
		w.Targets[rank].Unmap()
	}
	w.wholeMapping.Release()
	w.wholeMapping = nil
}
