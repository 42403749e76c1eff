package epoch

import (
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/shm"
)

// Lock is a fair reader-writer ticket lock: requests are granted in order, so none
// starves, and an uncontended one costs one atomic addition each way.
//
// Both words count exclusive requests in their low half and shared ones in their
// high half. A ticket is the value of Requests before its own addition. An
// exclusive ticket's turn comes when all earlier requests are complete; a shared
// one's when all earlier exclusive ones are. Carries between the halves reach both
// words alike. At most 65,535 requests may be outstanding.
//
// Ordering: Release is a sequentially consistent addition, after the holder's
// accesses. A grant is an acquiring load of Completions, before the next holder's.
type Lock struct {
	Requests    uint32
	Completions uint32
	Sleepers    uint32
}

// Weight is what one request adds to a Lock's words.
type Weight uint32

// The two kinds of request.
const (
	Exclusive Weight = 1
	Shared    Weight = 1 << 16
)

// Request joins the queue.
func (l *Lock) Request(w Weight) (ticket uint32) {
	return atomic.AddUint32(&l.Requests, uint32(w)) - uint32(w)
}

// Granted reports whether the ticket's turn has come.
func (l *Lock) Granted(w Weight, ticket uint32) bool {
	ahead := ticket ^ atomic.LoadUint32(&l.Completions)
	return ahead == 0 || w == Shared && uint16(ahead) == 0
}

// Await returns when the ticket's turn has come. A ticket that is given up blocks
// the queue for good, so watch may fail only when it fails for all ranks.
func (l *Lock) Await(w Weight, ticket uint32, watch wait.Watch) error {
	word := wait.Word{Value: &l.Completions, Sleepers: &l.Sleepers, Mask: turnBit(ticket)}
	return wait.Until(word, watch, func() bool { return l.Granted(w, ticket) })
}

// Release completes a granted request.
func (l *Lock) Release(w Weight) {
	atomic.AddUint32(&l.Completions, uint32(w))
	if atomic.LoadUint32(&l.Sleepers) != 0 {
		l.Wake()
	}
}

// Wake wakes the sleepers who have no exclusive request ahead of them.
func (l *Lock) Wake() { shm.Wake(&l.Completions, turnBit(atomic.LoadUint32(&l.Completions))) }

func turnBit(count uint32) uint32 { return 1 << (count % 32) }
