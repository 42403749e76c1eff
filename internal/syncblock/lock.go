package syncblock

import (
	"context"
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

// Try is Request if that would be granted at once, and otherwise changes nothing.
func (l *Lock) Try(w Weight) (ticket uint32, granted bool) {
	for {
		ticket = atomic.LoadUint32(&l.Requests)
		if l.Granted(w, ticket) {
			if atomic.CompareAndSwapUint32(&l.Requests, ticket, ticket+uint32(w)) {
				return ticket, true
			}
		} else if atomic.LoadUint32(&l.Requests) == ticket {
			return 0, false
		}
	}
}

// Granted reports whether the ticket's turn has come. If not, it may have passed: Await knows.
func (l *Lock) Granted(w Weight, ticket uint32) bool {
	ahead := ticket ^ atomic.LoadUint32(&l.Completions)
	return ahead == 0 || w == Shared && uint16(ahead) == 0
}

// noExclusiveAhead allows for a later exclusive ticket that has been passed on, and
// has so taken Completions beyond this one.
func (l *Lock) noExclusiveAhead(ticket uint32) bool {
	completions := atomic.LoadUint32(&l.Completions)
	ahead, outstanding := uint16(ticket-completions), uint16(atomic.LoadUint32(&l.Requests)-completions)
	return ahead == 0 || ahead > outstanding
}

// Await returns when the ticket's turn has come. After an error, the ticket blocks
// the queue until Retract or PassOn has taken it out.
func (l *Lock) Await(ctx context.Context, w Weight, ticket uint32, watch wait.Watch) error {
	futex := wait.Futex{Value: &l.Completions, Sleepers: &l.Sleepers, Mask: turnBit(ticket)}
	if w == Shared {
		return wait.UntilContext(ctx, futex, watch, func() bool { return l.noExclusiveAhead(ticket) })
	}
	return wait.UntilContext(ctx, futex, watch, func() bool { return l.Granted(w, ticket) })
}

// Retract undoes a request that has not been used, unless another has followed it.
func (l *Lock) Retract(w Weight, ticket uint32) bool {
	return atomic.CompareAndSwapUint32(&l.Requests, ticket+uint32(w), ticket)
}

// PassOn completes a request that will not be used. It waits only for the exclusive
// requests ahead, as every later ticket must anyway, so it holds up none of those.
func (l *Lock) PassOn(w Weight, ticket uint32, watch wait.Watch) error {
	if err := l.Await(context.Background(), Shared, ticket, watch); err != nil {
		return err
	}
	atomic.AddUint32(&l.Completions, uint32(w))
	shm.Wake(&l.Completions, shm.Everyone) // Completions may have passed a sleeper's turn before Wake could read it
	return nil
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
