package region

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/shmrma/shmrma/internal/adopt"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/tally"
)

const (
	// After a refusal that may pass, the rests between attempts double within these.
	shortestRest, longestRest = time.Millisecond, time.Second
	// queryPatience is how long a query for a pointer goes on trying.
	queryPatience = time.Second
	// Each lease may cost two mappings, and a freeze to release. So the least that
	// a region adopts at a time doubles whenever it has this many more.
	leasesPerDoubling = 16
	// Untouched memory of up to this size is adopted even if origins only read it: it may hold a flag that they poll.
	smallRange = 256 << 10
)

var errMixedPages = errors.New("the region has pages of two sizes, and no segment holds both")

var errUntouched = errors.New("origins only read the memory, and most of it is untouched")

// adoption is what an attachment has adopted.
type adoption struct {
	mu       sync.Mutex // held while adopting
	detached bool
	refusal  error
	rest     time.Duration // after the last refusal
	leases   []lease
	parts    heap.Block // the bitmap
}

type lease struct {
	Range
	*adopt.Lease
	pinner *runtime.Pinner
}

// Adopt makes all of the region that Find gives for address mappable, or says why not.
func (g *Registry) Adopt(address uint64) error {
	a, err := g.adoptable(address)
	if a == nil {
		return err
	}
	for rest, deadline := shortestRest, time.Now().Add(queryPatience); ; rest *= 2 {
		if err = g.adoptAll(a); !mayPass(err) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(min(rest, queryPatience/16))
	}
}

func mayPass(refusal error) bool {
	return errors.Is(refusal, adopt.ErrBusy) || errors.Is(refusal, errUntouched)
}

// Refusal says why the region at address is Refused or Postponed.
func (g *Registry) Refusal(address uint64) error {
	a, err := g.adoptable(address)
	if a == nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.refusal
}

// adoptable returns nil for a region that needs no adoption, or may have none.
func (g *Registry) adoptable(address uint64) (*attachment, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed() {
		return nil, errClosed
	}
	found, err := g.Find(address)
	if err != nil || found.State == BornShared {
		return nil, err
	}
	if err := g.forbidden(); err != nil {
		return nil, err
	}
	return g.byIndex[found.index], nil
}

// Accept returns the work that a Request asks for. It trusts none of its numbers. The work may
// be done at any later time, even after Close, and leaves its outcome in the table.
func (g *Registry) Accept(request Request) (work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if int(request.Index) >= len(g.byIndex) || g.byIndex[request.Index] == nil {
		return func() {}
	}
	a := g.byIndex[request.Index]
	return func() {
		if rest := g.adoptHot(a, request); rest > 0 {
			time.AfterFunc(rest, a.answer)
		} else {
			a.answer()
		}
	}
}

// answer lets origins ask again.
func (a *attachment) answer() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.detached {
		a.record.asked.Store(0)
	}
}

// adoptHot returns how long to rest before the next attempt.
func (g *Registry) adoptHot(a *attachment, request Request) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	hot := a.clip(request.Range)
	if a.detached || hot.Start >= hot.End || !State(a.record.state.Load()).Adoptable() {
		return 0
	}
	if request.OnlyRead && hot.Size() > smallRange && adopt.MostlyUntouched(uintptr(hot.Start), uintptr(hot.End)) {
		a.refuse(errUntouched)
		return 0
	}
	if err := g.adopt(a, g.widen(a, hot)); !mayPass(err) {
		a.rest = 0
	} else {
		a.rest = min(max(shortestRest, 2*a.rest), longestRest)
	}
	return a.rest
}

func (g *Registry) widen(a *attachment, hot Range) Range {
	if g.policy == settings.AdoptAlways {
		return a.Range
	}
	hot = a.clip(hot.aligned(1 << min(a.partShift()+len(a.leases)/leasesPerDoubling, 62)))
	hot = a.clip(hot.aligned(uint64(g.node.Space.PageSize(uintptr(hot.Start)))))
	start, end := adopt.WholeHugePages(uintptr(hot.Start), uintptr(hot.End))
	return a.Parts(Range{uint64(start), uint64(end)})
}

func (g *Registry) adoptAll(a *attachment) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.detached {
		return rmaerr.New(rmaerr.ErrRange, "the region at %p has been detached", a.base)
	}
	for _, l := range a.leases {
		if err := l.Check(); err != nil {
			return err
		}
	}
	return g.adopt(a, a.Range)
}

// adopt needs the attachment's lock, and whole parts.
func (g *Registry) adopt(a *attachment, r Range) (err error) {
	if slices.ContainsFunc(a.leases, func(l lease) bool { return l.Holds(r.Start, r.Size()) }) {
		return nil
	}
	if r != a.Range && a.parts.Size == 0 {
		if a.parts, err = g.node.Heap.Alloc(a.bitmapSize()); err != nil {
			a.refuse(err)
			return err
		}
	}
	arena.JoinBarriers() // A thread that is still in that call would hold up the freeze.
	fresh := lease{Range: r, pinner: new(runtime.Pinner)}
	fresh.pinner.Pin(a.base)
	if fresh.Lease, err = g.node.Space.Adopt(uintptr(r.Start), uintptr(r.Size())); err != nil {
		g.unpin(fresh, err)
		a.refuse(err)
		g.node.Logf("did not adopt %d bytes at %#x: %v", r.Size(), r.Start, err)
		return err
	}
	if len(a.leases) > 0 && a.leases[0].Segment() != fresh.Segment() {
		g.unpin(fresh, fresh.Release())
		a.refuse(errMixedPages)
		return errMixedPages
	}
	a.refusal = nil
	tally.Adopted(r.Size())
	g.node.Logf("adopted %d bytes at %#x", r.Size(), r.Start)
	if place := (node.Place{Segment: g.node.Offer(fresh.Segment()), Offset: a.Start}); r == a.Range {
		a.record.settle(Adopted, place)
	} else {
		a.record.settle(Private, place)
		a.record.parts.Store(a.parts.Offset)
		a.bitmapAt(a.parts.Pointer).set(a.part(r.Start), a.part(r.End-1))
	}
	// Their pages stay shared under the new lease, so this needs no freeze, and saves one later.
	g.releaseWithin(a, r)
	a.leases = append(a.leases, fresh)
	return nil
}

func (a *attachment) refuse(reason error) {
	tally.Refused("adoption", reason)
	state := Refused
	if a.refusal = reason; mayPass(reason) {
		state = Postponed
	}
	a.record.state.Store(uint32(state))
}

func (g *Registry) release(a *attachment) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.detached = true
	g.releaseWithin(a, a.Range)
}

func (g *Registry) releaseWithin(a *attachment, r Range) {
	a.leases = slices.DeleteFunc(a.leases, func(l lease) bool {
		if !r.Holds(l.Start, l.Size()) {
			return false
		}
		err := l.Release()
		if err != nil {
			g.node.Logf("%d bytes at %#x stay shared for now: %v", l.Size(), l.Start, err)
		}
		g.unpin(l, err)
		return true
	})
}

// unpin ends the pin, but not while the outcome of adopting or releasing leaves pages shared.
// The runtime expects pages that it returns to the kernel to read as zero, and shared ones do not.
func (g *Registry) unpin(l lease, outcome error) {
	if !errors.Is(outcome, adopt.ErrStillShared) {
		l.pinner.Unpin()
		return
	}
	n := g.node
	n.Space.Retry(func() {
		l.pinner.Unpin()
		n.Logf("%d bytes at %#x no longer wait for their release", l.Size(), l.Start)
	})
}
