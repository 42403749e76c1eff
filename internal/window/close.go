package window

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// closingTime bounds how long a stopped process can hold up a rank that walks away.
const closingTime = time.Second

var errClosed = errors.New("it has closed the window")

// quitting is the cause of a loss in which the rank lives on, and has only left this window.
// Its communicators still work, and nobody waits for it or for the survivors.
type quitting struct{ error }

func (q quitting) Unwrap() error { return q.error }

func quit(loss *rmaerr.PeerError) bool {
	_, is := errors.AsType[quitting](loss)
	return is
}

// Close is Free for a rank that cannot count on the others. It does nothing after either.
func (w *Window) Close() {
	if w.end() {
		w.close(errClosed)
	}
}

func (w *Window) close(cause error) {
	_ = w.blameSelf(cause) // an earlier loss keeps the blame
	w.walkAway(func() uint64 {
		// A pinned call may be waiting for a stopped rank, and only the loss ends that.
		w.lose(w.first.Load(), noBarrier)
		w.quiesce()
		if w.cut.Load() {
			return atomic.LoadUint64(&w.Barriers)
		}
		return atomic.LoadUint64(&w.Barriers) + 1
	})
}

func (w *Window) blameSelf(cause error) *rmaerr.PeerError {
	return w.blame(&rmaerr.PeerError{Rank: int(w.Node.Endpoint.Rank), Cause: quitting{cause}})
}

// fail breaks the window in this rank's name, from its latest fence on. A Free under way stops waiting.
func (w *Window) fail(cause error) {
	w.lose(w.blameSelf(cause), max(atomic.LoadUint64(&w.Barriers), 1))
	w.givingUp.Do(func() { close(w.givenUp) })
}

// walkAway takes this rank's memory out of a broken window, and leaves it to a goroutine to wait
// for the others. finish ends this rank's calls, and returns the first fence that it has not passed.
//
// Pages become private only after every rank has the error. Before, one could
// read zeros through its mapping, and have its flush succeed.
func (w *Window) walkAway(finish func() (doomed uint64)) {
	withdrawn := make(chan struct{})
	go func() {
		doomed := finish()
		w.lose(w.first.Load(), doomed)
		w.tellEveryone(w.first.Load(), doomed)
		w.withdrawing.Wait()
		w.leaveOnce()
		w.withdraw()
		close(withdrawn)
		w.dismantle(w.leave())
	}()
	select {
	case <-withdrawn:
	case <-time.After(closingTime):
	}
}

// tellEveryone returns once each agent has acted on the news, and so on all that came before it.
func (w *Window) tellEveryone(cause *rmaerr.PeerError, doomed uint64) {
	header, text := w.newsFrame(cause, doomed)
	var tellers sync.WaitGroup
	for rank := range w.Targets {
		if rank == w.Rank {
			continue
		}
		tellers.Go(func() {
			if link, err := w.Targets[rank].Peer.Connect(); err == nil {
				_ = link.Agent.Do(new(wire.Call), header, text) // a lost rank need not know
			}
		})
	}
	tellers.Wait()
}

// withdraw ends the program's and the agent's use of the window's memory.
func (w *Window) withdraw() {
	registry.Lock()
	w.withdrawn = true
	registry.Unlock()
	w.serving.Wait()
	w.regions.Withdraw()
	w.releaseMappings()
	w.data.Guard()
	w.whole.Guard()
}

// explain replaces the error of an operation that has found no memory, because its target has quit.
func (w *Window) explain(err error) error {
	if cause := w.first.Load(); cause != nil && quit(cause) && errors.Is(err, rmaerr.ErrRange) {
		return cause
	}
	return err
}
