package route

import (
	"errors"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/wire"
)

const (
	// adoptionOverhead is two freezes and a request, whatever the region's size.
	adoptionOverhead = time.Millisecond
	// Above this size, a mapping would have saved only about half of a copy route's time.
	largeTransfer = 4 << 10
)

var (
	errNotAdopted = errors.New("the region has not been adopted yet")
	errRefused    = errors.New("the owner does not adopt the region")
	errOtherNode  = errors.New("the rank is on another node")
)

func charge(debt *atomic.Int64, since time.Time, size int) {
	saved := time.Since(since)
	if size > largeTransfer {
		saved /= 2
	}
	debt.Add(int64(saved))
}

// adoptionPays reports whether a mapping would by now have saved the region's origins
// what adopting and releasing it costs. Waiting that long loses at most half
// against the better of adopting at once and never.
func (t *Target) adoptionPays(link *node.Link, r *region.Region) bool {
	cost := float64(adoptionOverhead) + float64(t.Window.Node.Settings.AdoptCost)*float64(r.Size())/(1<<20)
	return t.adoptable(link, r) && (float64(r.Debt.Load()) >= cost || !t.canCopy(link))
}

func (t *Target) adoptable(link *node.Link, r *region.Region) bool {
	return r.State == region.Private && link.Agent != nil && t.Window.Node.Settings.Routes.Has(settings.Shm)
}

func (t *Target) canCopy(link *node.Link) bool {
	return link.NoCMA == nil || t.Window.Node.Settings.Routes.Has(settings.Socket)
}

// adopt asks the owner to adopt the region at address, and returns that region
// afterwards. A refusal is no error.
func (t *Target) adopt(link *node.Link, address uint64) (r region.Region, refusal, err error) {
	refusal = link.Agent.Do(new(wire.Call), wire.Header{Kind: wire.Adopt, Object: t.Window.ID, Args: [3]uint64{address}}, nil)
	if errors.Is(refusal, fault.ErrPeerLost) {
		return r, nil, refusal
	}
	r, err = t.find(address)
	return r, refusal, err
}

// mapShared returns the local address of a region on the shm route, or why it has none.
func (t *Target) mapShared(link *node.Link, r *region.Region) (uintptr, error) {
	var base unsafe.Pointer
	var refusal error
	switch n := t.Window.Node; {
	case t.Premapped != nil:
		base = t.Premapped
	case link.Agent == nil:
		return uintptr(r.Start), nil
	case !t.Window.MustShare && !n.Settings.Routes.Has(settings.Shm):
		refusal = errShmLeftOut
	case r.State == region.BornShared, r.State == region.Adopted:
		base, refusal = link.Map(r.Place, r.Size())
	case r.State == region.Refused:
		refusal = errRefused
	default:
		refusal = errNotAdopted
	}
	return uintptr(base), refusal
}

var errShmLeftOut = errors.New("SHMRMA_ROUTES leaves out shm")

// publish opens the fast paths to a mapped region.
func (t *Target) publish(route settings.Route, base uintptr, r *region.Region) error {
	if err := t.leaveQueue(); err != nil {
		return err
	}
	t.mu.Lock()
	if t.Window.Dynamic || t.View.Size == 0 {
		t.View.set(base, r.Start, uint64(r.Size()), r.Generation)
	}
	t.mu.Unlock()
	t.report(route)
	return nil
}

// Share returns a pointer to the byte at the owner's address, and how many bytes of
// its region start there. It has the region adopted if need be. If there is no
// such pointer, the size is zero and refusal says why.
func (t *Target) Share(address uint64) (pointer unsafe.Pointer, size int, refusal, err error) {
	if !t.Peer.Local() {
		return nil, 0, errOtherNode, nil
	}
	link, err := t.Connect()
	if err != nil {
		return nil, 0, nil, err
	}
	r, err := t.find(address)
	if err != nil {
		return nil, 0, nil, err
	}
	base, refusal := t.mapShared(link, &r)
	if r.State != region.BornShared && link.Agent != nil && !errors.Is(refusal, errShmLeftOut) {
		// Asked even of an adopted region: the owner checks that the pages are still its own.
		if r, refusal, err = t.adopt(link, address); err != nil {
			return nil, 0, nil, err
		}
		if refusal == nil {
			base, refusal = t.mapShared(link, &r)
		}
	}
	if refusal == nil {
		err = t.publish(settings.Shm, base, &r)
	} else if attached, noXPMEM := t.attach(link, &r); noXPMEM == nil {
		base, err = attached, t.enterXPMEM(attached, &r)
	} else {
		t.Window.Node.Logf("window %#x: no pointer to rank %d: %v", t.Window.ID, t.Peer.Rank, refusal)
		return nil, 0, refusal, nil
	}
	return Pointer(base + uintptr(address-r.Start)), int(r.End - address), nil, err
}

// Route returns the route that an operation at the owner's address would take now,
// and why each better one is refused. Memory that is not attached counts as private.
func (t *Target) Route(address uint64) (route settings.Route, reasons string, err error) {
	link, err := t.Connect()
	if err != nil {
		return 0, "", err
	}
	if !t.Peer.Local() {
		return settings.TCP, errOtherNode.Error(), nil
	}
	r, missing := t.find(address)
	if missing == nil && t.adoptable(link, &r) && !t.canCopy(link) {
		if r, _, err = t.adopt(link, address); err != nil {
			return 0, "", err
		}
	}
	_, noShm := t.mapShared(link, &r)
	if errors.Is(noShm, errRefused) {
		header := wire.Header{Kind: wire.Adopt, Object: t.Window.ID, Args: [3]uint64{address, onlyExplain}}
		if refusal := link.Agent.Do(new(wire.Call), header, nil); refusal != nil {
			noShm = refusal
		}
	}
	noXPMEM := link.NoXPMEM
	if failure := t.xpmem.failure.Load(); failure != nil {
		noXPMEM = *failure
	}
	var refusals []string
	for route, refusal := range []error{noShm, noXPMEM, link.NoCMA, t.Window.Node.Permit(settings.Socket)} {
		if refusal == nil {
			return settings.Route(route), strings.Join(refusals, "; "), nil
		}
		name := settings.Route(route).String() + ": "
		refusals = append(refusals, name+strings.TrimPrefix(refusal.Error(), name))
	}
	reasons = strings.Join(refusals, "; ")
	return 0, reasons, fault.New(fault.ErrNoRoute, "to rank %d: %s", t.Peer.Rank, reasons)
}

// report logs a change of route.
func (t *Target) report(route settings.Route) {
	n := t.Window.Node
	if !n.Settings.Verbose || t.logged.Swap(uint32(route)+1) == uint32(route)+1 {
		return
	}
	because := ""
	if route != settings.Shm {
		_, reasons, _ := t.Route(t.Address)
		because = " (" + reasons + ")"
	}
	n.Logf("window %#x reaches rank %d by %v%s", t.Window.ID, t.Peer.Rank, route, because)
}
