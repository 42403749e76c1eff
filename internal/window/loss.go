package window

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// How a window learns of a lost rank.
//
// Every rank is connected to the neighbours of its barrier, so they see its end and
// pass the news to theirs. From then on every wait, lock and flush fails.
//
// A barrier is the exception, because a rank may exit as soon as it has passed its
// last one, while others are still in it. Whoever waits for the lost rank's signals
// knows the first barrier that lacks one. That number travels with the news, and
// only barriers from there on fail.
//
// News is told once, and may reach a rank that is still in Open and does not know
// the window yet. So it is kept for as long as any Open is under way.

// tellingTime bounds how long the news waits for a stalled neighbour before this rank acts on it.
const tellingTime = 250 * time.Millisecond

const noBarrier = math.MaxUint64

type losses struct {
	first  atomic.Pointer[rmaerr.PeerError] // set at once, so that later losses do not take the blame
	lost   atomic.Pointer[rmaerr.PeerError] // set once the neighbours know
	doomed atomic.Uint64                    // the first barrier that fails, or zero

	telling sync.Mutex

	givenUp  chan struct{} // closed once this rank will not wait for the others any more
	givingUp sync.Once
	asking   atomic.Bool // whether Free is deadlocked
}

func (l *losses) lossError() error {
	if cause := l.lost.Load(); cause != nil {
		return cause
	}
	return nil
}

func (w *Window) checkBarrier() error { return w.Hopeless(atomic.LoadUint64(&w.Barriers)) }

// checkFence is checkBarrier for a fence, which this rank's own Free ends too.
func (w *Window) checkFence() error {
	if w.ended.Load() {
		w.cut.Store(true)
		return w.errFreed()
	}
	return w.checkBarrier()
}

// blame returns the window's first loss, which may be this one.
func (l *losses) blame(cause *rmaerr.PeerError) *rmaerr.PeerError {
	l.first.CompareAndSwap(nil, cause)
	return l.first.Load()
}

// mourn handles the end of a connection to a process, if that is a member.
func (w *Window) mourn(peer *node.Peer) {
	cause, lost := errors.AsType[*rmaerr.PeerError](peer.Err())
	if !lost {
		return
	}
	rank, member := w.rankOf(peer)
	if !member {
		return
	}
	doomed := uint64(noBarrier)
	for i := range w.Steps {
		if step := &w.Steps[i]; step.Wait && step.Rank == rank {
			doomed = step.Counter.Load() + 1
		}
	}
	go w.lose(w.blame(cause), doomed)
}

// lose tells the neighbours and then this rank, which might otherwise exit and be blamed.
func (w *Window) lose(cause *rmaerr.PeerError, doomed uint64) {
	w.telling.Lock()
	defer w.telling.Unlock()
	if known := w.doomed.Load(); known != 0 && known <= doomed {
		return
	}
	var tellers sync.WaitGroup
	for i := range w.Steps {
		tellers.Go(func() {
			// A neighbour that cannot be reached is lost too, and has its own mourners.
			if link, err := w.Targets[w.Steps[i].Rank].Peer.Connect(); err == nil {
				_ = link.Agent.Send(w.newsFrame(cause, doomed))
			}
		})
	}
	told := make(chan struct{})
	go func() {
		if !quit(cause) && w.partner() == nil {
			w.Node.Report(cause)
		}
		tellers.Wait()
		close(told)
	}()
	select {
	case <-told:
	case <-time.After(tellingTime):
	}
	w.lost.Store(cause)
	w.doomed.Store(doomed)
	for rank := range w.Targets {
		w.Targets[rank].MarkBroken()
	}
}

// partner returns the member that was met at a name, if any. Such a window's loss is not the job's.
func (w *Window) partner() *node.Peer {
	for rank := range w.Targets {
		if peer := w.Targets[rank].Peer; peer.Met() {
			return peer
		}
	}
	return nil
}

// news is a Lost request.
type news struct {
	window uint64
	cause  *rmaerr.PeerError
	doomed uint64
}

// newsFrame has the rank, the first barrier that fails, and for a rank that has quit the code of its reason plus one.
func (w *Window) newsFrame(cause *rmaerr.PeerError, doomed uint64) (wire.Header, []byte) {
	var reason uint64
	if quit(cause) {
		reason = uint64(rmaerr.Code(cause)) + 1
	}
	return w.header(wire.Lost, uint64(cause.Rank), doomed, reason), []byte(cause.Cause.Error())
}

func (w *Window) hear(n news) { go w.lose(w.blame(n.cause), n.doomed) }

func serveLost(from *node.Peer, request *wire.Request) error {
	text := make([]byte, request.Len())
	if err := request.Read(text); err != nil {
		return err
	}
	n := news{request.Object, from.Relay(int(request.Args[0]), string(text)), max(request.Args[1], 1)}
	if reason := request.Args[2]; reason != 0 {
		n.cause.Cause = quitting{rmaerr.Decode(uint8(reason-1), n.cause.Cause.Error())}
	}
	registry.Lock()
	w := registry.windows[n.window]
	if w == nil && registry.openings > 0 {
		registry.early = append(registry.early, n)
	}
	registry.Unlock()
	if w != nil {
		if _, member := w.rankOf(from); member {
			cause := w.blame(n.cause)
			request.Reply().Later(func() error {
				w.lose(cause, n.doomed)
				return nil
			})
			return nil
		}
	}
	request.Reply().Status(nil)
	return nil
}
