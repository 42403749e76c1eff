package window

import (
	"time"

	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/stall"
)

// How ranks find that one is in Free and another will never be.

// suspicionTime is how long Free waits for a rank before it looks for a deadlock, and between looks.
const suspicionTime = time.Second

// suspect adds to the check of one of Free's waits. fences is the number that this rank has made.
func (w *Window) suspect(step Step, fences uint64, check func() error) func() error {
	var since time.Time
	return func() error {
		if count := step.Counter.Load(); count > fences && count < lastBarrier {
			w.mismatch(step.Rank, w.Rank, fences+1)
		} else if since.IsZero() {
			since = time.Now()
		} else if time.Since(since) > suspicionTime {
			w.lookForDeadlock(step.Rank)
			since = time.Now()
		}
		return check()
	}
}

func (w *Window) lookForDeadlock(rank int) {
	if stall.Unwinding() {
		w.fail(rmaerr.New(rmaerr.ErrEpoch, "it called Free while panicking, and rank %d of the window did not follow", rank))
		return
	}
	// In the background, since that rank may be stopped.
	if !w.asking.Swap(true) {
		go func() {
			defer w.asking.Store(false)
			if stall.On(w.Node).Deadlocked(w.Targets[rank].Peer) {
				w.fail(rmaerr.New(rmaerr.ErrEpoch, "it called Free while rank %d of the window waited for it in a collective; defer Close instead", rank))
			}
		}()
	}
}

// checkSender fails a fence whose signal has come from a rank in Free, and not from the same fence.
func (w *Window) checkSender(step Step, fence uint64) error {
	if step.Counter.Load()-lastBarrier >= fence {
		return nil
	}
	w.mismatch(w.Rank, step.Rank, fence)
	return w.lossError()
}

// mismatch breaks the window, and blames the rank that has left it, unless this one knows of a loss.
// The program's own communicator may have shown that rank a death, whose news is still on the way.
func (w *Window) mismatch(fencing, freeing int, fence uint64) {
	for since := time.Now(); w.losses.Check(fence) == nil; time.Sleep(time.Millisecond) {
		if time.Since(since) > suspicionTime {
			cause := rmaerr.New(rmaerr.ErrEpoch, "it called Free where rank %d of the window called Fence", fencing)
			w.losses.Break(w.Targets[freeing].Peer.Blame(loss.Quitting(cause)), fence)
		}
	}
}
