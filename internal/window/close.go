package window

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// closingTime bounds how long a stopped process can hold up a rank that walks away.
const closingTime = time.Second

var errClosed = errors.New("it has closed the window")

// Close is Free for a rank that cannot count on the others. It does nothing after either.
func (w *Window) Close() {
	if w.end() {
		w.close(errClosed)
	}
}

func (w *Window) close(cause error) {
	first := w.losses.Blame(w.ownLoss(cause)) // an earlier loss keeps the blame
	w.walkAway(func() uint64 {
		// A pinned call may be waiting for a stopped rank, and only the loss ends that.
		w.losses.Break(first, loss.NoBarrier)
		w.quiesce()
		if w.cut.Load() {
			return atomic.LoadUint64(&w.Barriers)
		}
		return atomic.LoadUint64(&w.Barriers) + 1
	})
}

// ownLoss names this rank, which lives on.
func (w *Window) ownLoss(cause error) *rmaerr.PeerError {
	return &rmaerr.PeerError{Rank: int(w.Node.Endpoint.Rank), Cause: loss.Quitting(cause)}
}

// fail breaks the window in this rank's name, from its latest fence on. A Free under way stops waiting.
func (w *Window) fail(cause error) {
	w.losses.Break(w.ownLoss(cause), max(atomic.LoadUint64(&w.Barriers), 1))
	w.givingUp.Do(func() { close(w.givenUp) })
}

// walkAway takes this rank's memory out of a broken window, and leaves it to a goroutine to wait
// for the others. finish ends this rank's calls, and returns the first fence that it has not passed.
//
// Pages become private only after every rank has the error. Before, one could
// read zeros through its mapping, and have its flush succeed.
func (w *Window) walkAway(finish func() uint64) {
	withdrawn := make(chan struct{})
	go func() {
		fence := finish()
		w.losses.Break(w.losses.First(), fence)
		w.losses.BreakEverywhere(fence)
		w.withdrawing.Wait()
		w.markLeft()
		w.withdraw()
		close(withdrawn)
		w.dismantle(w.awaitLeaving())
	}()
	select {
	case <-withdrawn:
	case <-time.After(closingTime):
	}
}

// withdraw ends the program's and the agent's use of the window's memory.
func (w *Window) withdraw() {
	w.service.Refuse(w.losses.First())
	w.regions.Withdraw()
	w.releaseMappings()
	w.data.Guard()
	w.whole.Guard()
}

// explain replaces the error of an operation that has found no memory, because its target has quit.
func (w *Window) explain(err error) error {
	if cause := w.losses.First(); cause != nil && loss.HasQuit(cause) && errors.Is(err, rmaerr.ErrRange) {
		return cause
	}
	return err
}
