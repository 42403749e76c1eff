package arena

import (
	"sync/atomic"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/wait"
)

// A system call is nearly all the cost of a tiny copy by CMA. So an origin first
// offers the copy at the owner's desk, where a thread that spins in some wait anyway
// does it for the price of moving one cache line. Nothing depends on such a clerk: an
// errand that is not taken up at once is withdrawn, and goes by CMA.
//
// Turn says who may touch the errand. An origin takes it from vacant to claimed, fills
// the errand in, and sets offered. A clerk takes it from there to running, and then
// sets done or refused; or the origin takes it back first. Either way the origin
// vacates it. So an errand runs at most once, and never after Offer has returned
// false. An origin that dies leaves the desk blocked, and others use CMA; its errand
// is settled before its stripes are broken.
//
// Ordering: every change of Turn is a release, and every look at it an acquire. A
// clerk's store thus precedes whatever the origin does after Offer. Staffing is only a
// hint. The origin offers from inside the gate: during a fork, a clerk would reach the
// owner's private copy of an adopted page.

// The values of Turn.
const (
	Vacant = iota
	Claimed
	Offered
	Running
	Done
	Refused
)

// The values of Staffing. A wait that no origin has asked for help writes nothing.
const (
	Unwanted = iota
	Wanted
	Staffed
)

// ErrandBytes is the largest copy: what one line of 64 bytes has room for.
const ErrandBytes = 32

// OfferPauses is how long an origin waits for a clerk, which is about a system call's time.
const OfferPauses = 64

// Desk fills one line of an arena.
type Desk struct {
	Staffing uint32
	Turn     uint32
	Errand   Errand
	_        [arch.LineSize - 64]byte
}

// An Errand is a copy to or from a window's memory.
type Errand struct {
	Window, Address uint64
	Size            uint32
	Write           bool
	Data            [ErrandBytes]byte
}

// Offer reports whether a clerk has run the errand, whose Data then holds any result.
// ownerLost is asked only if a clerk is slow to finish.
func (d *Desk) Offer(e *Errand, ownerLost func() error) (bool, error) {
	if staffing := atomic.LoadUint32(&d.Staffing); staffing != Staffed {
		if staffing == Unwanted {
			arch.StoreRelease32(&d.Staffing, Wanted)
		}
		return false, nil
	}
	if !atomic.CompareAndSwapUint32(&d.Turn, Vacant, Claimed) {
		return false, nil
	}
	d.Errand = *e
	arch.StoreRelease32(&d.Turn, Offered)
	answered := func() bool { return atomic.LoadUint32(&d.Turn) >= Done }
	for pauses := 0; pauses < OfferPauses && !answered(); pauses++ {
		arch.Pause()
	}
	if !answered() {
		if atomic.CompareAndSwapUint32(&d.Turn, Offered, Vacant) {
			arch.StoreRelease32(&d.Staffing, Wanted)
			return false, nil
		}
		if err := wait.Poll(&d.Turn, wait.Watch{Check: ownerLost}, answered); err != nil {
			return false, err
		}
	}
	ran := atomic.LoadUint32(&d.Turn) == Done
	e.Data = d.Errand.Data
	arch.StoreRelease32(&d.Turn, Vacant)
	return ran, nil
}

// settle returns once no errand offered so far can run. A live origin repeats its own by CMA.
func (d *Desk) settle() {
	atomic.CompareAndSwapUint32(&d.Turn, Offered, Refused)
	// Without a Check, the wait cannot fail.
	_ = wait.Poll(&d.Turn, wait.Watch{}, func() bool { return atomic.LoadUint32(&d.Turn) != Running })
}

// Clerk is the owner's side of a desk. Any number of threads may use it.
type Clerk struct {
	Desk *Desk
	// Run checks an errand and carries it out, or reports false. It must not wait for a peer.
	Run func(Errand) (data [ErrandBytes]byte, ran bool)
}

// Attend implements wait.Clerk.
func (c *Clerk) Attend() (staffed, busy bool) {
	d := c.Desk
	switch atomic.LoadUint32(&d.Staffing) {
	case Unwanted:
		return false, false
	case Wanted:
		arch.StoreRelease32(&d.Staffing, Staffed)
	}
	if atomic.LoadUint32(&d.Turn) != Offered || !atomic.CompareAndSwapUint32(&d.Turn, Offered, Running) {
		return true, false
	}
	outcome := uint32(Refused)
	if e := d.Errand; e.Size <= ErrandBytes {
		if data, ran := c.Run(e); ran {
			d.Errand.Data, outcome = data, Done
		}
	}
	arch.StoreRelease32(&d.Turn, outcome)
	return true, true
}

// Leave implements wait.Clerk.
func (c *Clerk) Leave() { arch.StoreRelease32(&c.Desk.Staffing, Unwanted) }
