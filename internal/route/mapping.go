package route

import (
	"errors"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/tally"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wire"
)

var (
	errNotAdopted = errors.New("the region has not been adopted yet")
	errRefused    = errors.New("the owner does not adopt the region")
	errUnmapped   = errors.New("the memory is not mapped")
	errOtherNode  = errors.New("the rank is on another node")
)

func (t *Target) canCopy(link *node.Link) bool {
	return link.NoCMA == nil || t.Window.Node.Settings.Routes.Has(settings.Socket)
}

// mapShared returns the local address of a region on the shm route, and the part of it that
// may be used there, which holds the size bytes at address. Or it says why there is none.
func (t *Target) mapShared(link *node.Link, r *region.Region, address uint64, size int) (uintptr, region.Range, error) {
	return t.mapFor(operations, link, r, address, size)
}

func (t *Target) mapFor(use use, link *node.Link, r *region.Region, address uint64, size int) (uintptr, region.Range, error) {
	mapped := t.regions.Mappable(r, address)
	var base unsafe.Pointer
	var refusal error
	switch n := t.Window.Node; {
	case t.Premapped != nil:
		base = t.Premapped
	case link.Agent == nil:
		return uintptr(r.Start), r.Range, nil
	case !t.Window.MustShare && !n.Settings.Routes.Has(settings.Shm):
		refusal = errShmLeftOut
	case mapped.Size() > 0 && mapped.Holds(address, size):
		base, refusal = t.held.hold(link, r, use, t.canCopy(link), t.Window.Lenient)
	case r.State != region.Private:
		refusal = errRefused
	default:
		refusal = errNotAdopted
	}
	return uintptr(base), mapped, refusal
}

var errShmLeftOut = errors.New("SHMRMA_ROUTES leaves out shm")

// publish opens the fast paths to what is mapped of a region, whose start has the local address base.
func (t *Target) publish(route settings.Route, base uintptr, r *region.Region, mapped region.Range) error {
	if err := t.drainAgent(); err != nil {
		return err
	}
	span := Span{uint64(mapped.Size()), base + uintptr(mapped.Start-r.Start), mapped.Start, r.Current, r.Generation}
	atomic.StoreUint32(&t.MappedBy, uint32(route))
	t.mu.Lock()
	if t.Window.Dynamic || mapped.Start != t.Address || !t.View.extendFront(span) {
		t.View.add(span, t.Window.Dynamic)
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
	base, _, refusal := t.mapFor(pointers, link, &r, r.Start, r.Size())
	if r.State != region.BornShared && link.Agent != nil && !t.Window.MappedOnly && !errors.Is(refusal, errShmLeftOut) {
		// Asked even of an adopted region: the owner checks that the pages are still its own.
		if r, refusal, err = t.adopt(link, address); err != nil {
			return nil, 0, nil, err
		}
		if refusal == nil {
			base, _, refusal = t.mapFor(pointers, link, &r, r.Start, r.Size())
		}
	}
	if refusal == nil {
		err = t.publish(settings.Shm, base, &r, r.Range)
	} else if attached, noXPMEM := t.attach(link, &r); noXPMEM == nil {
		base, err = attached, t.enterXPMEM(attached, &r)
	} else {
		t.Window.Node.Logf("window %#x: no pointer to rank %d: %v", t.Window.ID, t.Peer.Rank, refusal)
		return nil, 0, refusal, nil
	}
	return transfer.Pointer(base + uintptr(address-r.Start)), int(r.End - address), nil, err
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
	_, _, noShm := t.mapShared(link, &r, address, 1)
	if errors.Is(noShm, errRefused) {
		if refusal := link.Agent.Do(new(wire.Call), t.adoptFrame(region.ExplainRefusal, address), nil); refusal != nil {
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
	return 0, reasons, rmaerr.New(rmaerr.ErrNoRoute, "to rank %d: %s", t.Peer.Rank, reasons)
}

// report notes and logs a change of route.
func (t *Target) report(route settings.Route) {
	tally.Routed(route)
	if route != settings.Shm && atomic.LoadUint32(&t.ReachedBy) != uint32(route) {
		atomic.StoreUint32(&t.ReachedBy, uint32(route))
	}
	n := t.Window.Node
	if !n.Settings.Verbose || t.logged.Swap(uint32(route)+1) == uint32(route)+1 {
		return
	}
	because := ""
	if route != settings.Shm {
		_, reasons, _ := t.Route(t.LastSought())
		because = " (" + reasons + ")"
	}
	n.Logf("window %#x reaches rank %d by %v%s", t.Window.ID, t.Peer.Rank, route, because)
}
