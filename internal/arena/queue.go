package arena

import (
	"math/bits"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/wait"
)

// CMA costs a system call, and a walk of the page table for every block. So an origin
// first offers the work in the owner's queue, where any thread of the owner's that is
// waiting anyway serves it with loads and stores. Nothing depends on such a server: a
// request that is not taken in time is withdrawn, and goes by CMA.
//
// A request stands in for system calls and for nothing else. The origin has checked the
// range, holds the stripes if it is atomic, is inside the gate, and waits for the answer.
// So it is ordered with the origin's other operations, atomic against every route, and
// never meets a swap or a fork; and a server takes no lock and waits for nobody.
//
// An origin holds a lane, fills in the request and makes Turn odd. One compare-and-swap
// of Decided, to the next even Turn, settles who has the request: a server, which marks
// it with ByServer, or the origin. The winner makes Turn even when it has finished. So a
// request runs once, or not at all if Offer says so. A server that has seen an old Turn
// finds Decided past it.
//
// Ordering: both changes of Turn are releases, and its loads acquires. The first puts the
// request, and the origin's earlier operations, before the server's accesses. The second
// puts those before all that the origin does next, such as unlocking a stripe. Holder
// is a lock. Used, Presence and AgentCalled are hints. models/queue.pml checks this, and
// mpi/core/queue.c has the same two sides in C.

// The shape of a queue.
const (
	Lanes     = 8
	LaneRuns  = 16 << 10
	LaneBytes = 256 << 10 // of the owner's memory, in one request
)

// Present is how many polls in a row make an offer worth trying. An owner that only
// looks in now and then would cost its origins more in waiting than it saves them.
const Present = 16

// ByServer is the low bit of Decided.
const ByServer = 1

// The outcomes of an offer.
const (
	Declined = iota // it may be repeated by CMA
	Served
	Faulted // an update has met memory that it cannot write, and may be partly done
)

// Queue is part of an arena. Pages of lanes that no origin has used are never touched.
type Queue struct {
	Used        uint32 // a bit for each lane that servers must poll
	Presence    uint32 // polls since the last withdrawal, up to Present
	AgentCalled uint32 // a call is on its way, so that calls cannot fill a stopped owner's socket
	_           [arch.LineSize - 12]byte
	Lanes       [Lanes]Lane
}

// A Lane carries one request at a time. Holder stays in the origin's cache and Decided in
// the server's, so a small request and its answer move one line.
type Lane struct {
	Holder  uint32 // a Client's ID, or zero
	_       [arch.LineSize - 4]byte
	Decided uint32
	_       [arch.LineSize - 4]byte
	Turn    uint32
	Request Request
	Body    [(LaneRuns*runBytes+2*LaneBytes+arch.LineSize)/arch.LineSize*arch.LineSize - 16]byte // runs, operand, result
	Scratch [LaneBytes]byte                                                                      // the server's
}

// Request describes a lane's Body. Mode, Op and Kind are those of a transfer.Action.
type Request struct {
	Size, Runs              uint32
	Mode, Op, Kind, Outcome uint8
}

// A Run is Count blocks of the owner's memory.
type Run struct {
	Address      uint64
	Stride       int64
	Block, Count uint32
}

const runBytes = 24

// Parts returns the first n runs of the Body, and the bytes after them.
func (l *Lane) Parts(n int) ([]Run, []byte) {
	return (*[LaneRuns]Run)(unsafe.Pointer(&l.Body))[:n], l.Body[n*runBytes:]
}

// Polled reports whether a server seems to be polling. From then on, servers do.
func (c *Client) Polled() bool {
	q := &c.Arena.Queue
	q.use(c.ID % Lanes)
	return atomic.LoadUint32(&q.Presence) == Present
}

func (q *Queue) use(lane uint32) {
	if atomic.LoadUint32(&q.Used)>>lane&1 == 0 {
		atomic.OrUint32(&q.Used, 1<<lane)
	}
}

// HoldLane returns a lane for one request, or nil if all are busy.
func (c *Client) HoldLane() *Lane {
	q := &c.Arena.Queue
	for i := range uint32(Lanes) {
		index := (c.ID + i) % Lanes
		if l := &q.Lanes[index]; atomic.CompareAndSwapUint32(&l.Holder, 0, c.ID) {
			q.use(index)
			return l
		}
	}
	return nil
}

// Release undoes HoldLane.
func (l *Lane) Release() { arch.StoreRelease32(&l.Holder, 0) }

// Offer returns the outcome of the request in a lane. It withdraws the request once
// patient, which is told how long it has waited, reports false. ownerLost is asked
// only while a server has the request.
func (q *Queue) Offer(l *Lane, patient func(time.Duration) bool, ownerLost func() error) (outcome uint8, err error) {
	const pollsPerRound = 16
	turn := atomic.LoadUint32(&l.Turn) + 1
	arch.StoreRelease32(&l.Turn, turn)
	answered := func() bool { return atomic.LoadUint32(&l.Turn) != turn }
	var since time.Duration
	for polls := 1; !answered(); polls++ {
		if arch.Pause(); polls%pollsPerRound != 0 {
			continue
		}
		if polls == pollsPerRound {
			since = wait.Clock()
		}
		if patient(wait.Clock() - since) {
			continue
		}
		if l.decide(turn, 0) {
			arch.StoreRelease32(&l.Turn, turn+1)
			arch.StoreRelease32(&q.Presence, 0)
			return Declined, nil
		}
		if err := wait.Poll(&l.Turn, wait.Watch{Check: ownerLost}, answered); err != nil {
			return Declined, err
		}
	}
	return l.Request.Outcome, nil
}

// decide reports whether the caller has won the request of an odd turn.
func (l *Lane) decide(turn, by uint32) bool {
	old := atomic.LoadUint32(&l.Decided)
	return old&^ByServer == turn-1 && atomic.CompareAndSwapUint32(&l.Decided, old, turn+1+by)
}

// Serve passes the requests on offer to run, which returns their outcomes and must not
// wait for a peer. Any number of the owner's threads may call it. It reports whether
// any origin has ever wanted that, and whether there was a request.
func (q *Queue) Serve(run func(*Lane) uint8) (wanted, served bool) {
	used := atomic.LoadUint32(&q.Used)
	if used == 0 {
		return false, false
	}
	if polls := atomic.LoadUint32(&q.Presence); polls < Present {
		arch.StoreRelease32(&q.Presence, polls+1)
	}
	for ; used != 0; used &= used - 1 {
		l := &q.Lanes[bits.TrailingZeros32(used)%Lanes]
		if turn := atomic.LoadUint32(&l.Turn); turn%2 != 0 && l.decide(turn, ByServer) {
			l.Request.Outcome, served = run(l), true
			arch.StoreRelease32(&l.Turn, turn+1)
		}
	}
	return true, served
}

// reclaim frees the lanes of a dead origin, and returns once none of its requests can run.
func (q *Queue) reclaim(id uint32) {
	for i := range q.Lanes {
		l := &q.Lanes[i]
		if atomic.LoadUint32(&q.Used) == 0 || atomic.LoadUint32(&l.Holder) != id {
			continue
		}
		if turn := atomic.LoadUint32(&l.Turn); turn%2 != 0 {
			if !l.decide(turn, 0) && atomic.LoadUint32(&l.Decided)&ByServer != 0 {
				// Without a Check, the wait cannot fail.
				_ = wait.Poll(&l.Turn, wait.Watch{}, func() bool { return atomic.LoadUint32(&l.Turn) != turn })
			}
			arch.StoreRelease32(&l.Turn, turn+1)
		}
		l.Release()
	}
}
