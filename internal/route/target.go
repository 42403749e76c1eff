// Package route reaches one peer's part of a window by the best means that works,
// and moves to a better one when it pays: shm, xpmem, cma, socket, tcp.
//
// Operations on the first three are complete when they return; package transfer carries them out.
// The last two send frames to the owner's agent, where package serve runs them.
package route

import (
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/tally"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// Common is what the routes to all Targets of one window depend on.
type Common struct {
	Node      *node.Node
	ID        uint64
	Watch     wait.Watch
	Dynamic   bool
	MustShare bool   // the flavor promises pointers, whatever SHMRMA_ROUTES says
	Hosted    bool   // inside an MPI, where a peer's death ends the job anyway
	Lenient   bool   // operations on a dynamic window may reach memory that is not attached
	FlushWork uint32 // the union of its Targets'

	// MappedOnly refuses, with nothing done, an operation that needs a copy route, and asks for no adoption.
	// Copied then lists the regions that were refused.
	MappedOnly bool

	queueing      sync.Mutex
	queuedTargets int
}

// Bits of FlushWork, which is what a flush must see to besides a memory barrier.
const (
	Queued = 1 << iota // operations have gone to the agent, and no flush has covered them
	Broken             // the window has lost a member
)

// Count is the number of routes.
const Count = int(settings.TCP) + 1

// Description is what a rank tells the others about its part of a window.
type Description struct {
	Address, Size uint64 // of a static window's region
	ControlOffset uint64
	Lines         uint64 // in the control block
}

// Target is one rank's part of a window, as this process reaches it. It is safe for concurrent use.
type Target struct {
	View      View
	FlushWork uint32
	// These two are set by Connect, on the same node, before View is.
	Client  arena.Client
	Control *syncblock.Control

	// C may go to the queue or to CMA by itself while it has Credit, for memory that Copied
	// lists. Those Spans have no Base. PID is set before the first is added.
	Credit uint32
	PID    int32
	Copied View

	// For the job's report, each a settings.Route: that of the memory in View, and that of the last operation outside it.
	MappedBy, ReachedBy uint32

	Description
	Peer      *node.Peer
	Window    *Common
	Premapped unsafe.Pointer // a contiguous shared window is mapped as a whole

	link     atomic.Pointer[node.Link]
	regions  *region.Reader
	logged   atomic.Uint32 // the route last reported, plus one
	sought   atomic.Uint64 // the offset at which an operation last missed View
	granted  atomic.Uint32 // what Credit was last set to
	sampling atomic.Bool   // Copied has held a region that may be adopted
	backlog  backlog
	meter    meter
	xpmem    attachments
	held     held
	mu       sync.Mutex // held to connect, and to write View
}

// Connect makes the target reachable, on first use.
func (t *Target) Connect() (*node.Link, error) {
	if link := t.link.Load(); link != nil {
		return link, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	link, err := t.Peer.Connect()
	if err != nil || t.link.Load() != nil {
		return link, err
	}
	if t.Peer.Local() {
		control, err := link.Heap.Map(t.ControlOffset, syncblock.ControlSize(int(t.Lines)))
		if err != nil {
			return nil, err
		}
		t.Client, t.Control = link.Client, (*syncblock.Control)(control)
		t.regions = region.NewReader(&t.Control.Regions, link.Heap, t.Window.Watch)
	}
	t.link.Store(link)
	return link, nil
}

// LastSought returns the owner's address that last needed a choice of route, or else the window's first.
func (t *Target) LastSought() uint64 { return t.Address + t.sought.Load() }

// Connected reports whether Connect has succeeded.
func (t *Target) Connected() bool { return t.link.Load() != nil }

// Reduce accumulates a dense operand into memory that View has located.
func (t *Target) Reduce(a transfer.Action, local uintptr, address uint64, operand []byte, watch *wait.Watch) error {
	m := t.mapped(local, address)
	m.Watch = watch
	return m.ApplyDense(a, address, len(operand), operand, nil)
}

func (t *Target) mapped(local uintptr, address uint64) transfer.Memory {
	return transfer.Memory{Client: &t.Client, Watch: &t.Window.Watch, Shift: local - uintptr(address)}
}

// Locate returns the local address of size bytes, at least one, at the owner's address, if View has them.
func (t *Target) Locate(address uint64, size int) (local uintptr, ok bool) {
	if t.Window.Dynamic {
		local, ok = t.View.Dynamic(address, uint64(size))
	} else {
		local, ok = t.View.Static(address-t.Address, uint64(size))
	}
	if ok {
		return local, true
	}
	return t.View.Search(address, uint64(size))
}

// Do carries out a transfer. If its result is still to come, it returns the call that brings it.
func (t *Target) Do(x *transfer.Transfer) (*wire.Call, error) {
	low, size := x.Span()
	if local, ok := t.Locate(low, size); ok {
		return t.runMapped(x, local, low)
	}
	if base := t.xpmem.whole.Load(); base != 0 {
		return nil, t.runFragile(x, base, t.Address)
	}
	link, err := t.Connect()
	if err != nil {
		return nil, err
	}
	if !t.Peer.Local() {
		t.report(settings.TCP)
		return t.send(link.Agent, x)
	}
	r, err := t.find(low)
	if t.Window.Lenient && (errors.Is(err, rmaerr.ErrRange) || err == nil && !r.Holds(low, size)) {
		return t.copy(link, x, false)
	}
	if err != nil {
		return nil, err
	}
	if !r.Holds(low, size) {
		// No one mapping reaches several attachments.
		if err := t.verify(x, func(b *transfer.Batch) error { return t.regions.Verify(b.Runs) }); err != nil {
			return nil, err
		}
		return t.copy(link, x, false)
	}
	t.sought.Store(low - t.Address)
	if t.adoptable(link, &r) && !t.canCopy(link) {
		if r, _, err = t.adopt(link, low); err != nil {
			return nil, err
		}
	}
	if base, mapped, refusal := t.mapShared(link, &r, low, size); refusal == nil {
		if err := t.publish(settings.Shm, base, &r, mapped); err != nil {
			return nil, err
		}
		return t.runMapped(x, base, r.Start)
	}
	if mapped, err := t.runByXPMEM(link, &r, x); mapped {
		return nil, err
	}
	if t.Window.MappedOnly {
		t.listCopied(link, &r)
		return nil, errUnmapped
	}
	// The owner's addresses reach adopted and private parts alike, under the same stripes.
	copies := 1 + t.grantCredit(link, &r, x)*3/4 // one of C's takes that much of the time
	if !t.adoptable(link, &r) || r.Asked() {
		return t.copy(link, x, false)
	}
	since := wait.Clock()
	call, err := t.copy(link, x, true)
	if err == nil {
		t.charge(link, &r, x, since, copies)
	}
	return call, err
}

// runMapped carries out a transfer on memory that View has. A detach empties such pages,
// after it has taken them out of View, so a get that may have met one starts again.
func (t *Target) runMapped(x *transfer.Transfer, local uintptr, address uint64) (*wire.Call, error) {
	m := t.mapped(local, address)
	err := m.Run(x)
	if t.Window.Lenient && x.Mode == transfer.Get {
		arch.Fence()
		if _, attached := t.Locate(x.Span()); !attached {
			return t.copy(t.link.Load(), x, false)
		}
	}
	return nil, err
}

func (t *Target) find(address uint64) (region.Region, error) {
	if t.Premapped != nil {
		return region.Region{Range: region.Range{Start: t.Address, End: t.Address + t.Size}, State: region.BornShared}, nil
	}
	return t.regions.Find(address)
}

// Place returns where a node-mate's static region lies and its size, which is zero unless it was born shared.
func (t *Target) Place() (node.Place, int) {
	if r, err := t.find(t.Address); err == nil && r.State == region.BornShared {
		return r.Place, r.Size()
	}
	return node.Place{}, 0
}

// verify passes all the batches of a transfer to check, before any memory changes.
func (t *Target) verify(x *transfer.Transfer, check func(*transfer.Batch) error) error {
	b := transfer.StartBatches(x)
	defer b.Release()
	for b.Next(x) {
		if err := check(b); err != nil {
			return err
		}
	}
	return nil
}

// copy takes a route that needs no mapping.
func (t *Target) copy(link *node.Link, x *transfer.Transfer, adoptable bool) (*wire.Call, error) {
	if t.Window.MappedOnly {
		return nil, errUnmapped
	}
	if link.Agent == nil {
		return nil, t.runFragile(x, 0, 0)
	}
	if link.NoCMA == nil {
		t.report(settings.CMA)
		return nil, t.runByCMA(link.CMA, x)
	}
	if !t.canCopy(link) {
		low, _ := x.Span()
		if _, _, err := t.Route(low); err != nil {
			return nil, err
		}
		return nil, rmaerr.New(rmaerr.ErrNoRoute, "to rank %d: an operation that no one attachment holds needs cma or socket; cma: %v", t.Peer.Rank, link.NoCMA)
	}
	if settings.Route(atomic.LoadUint32(&t.ReachedBy)) != settings.Socket {
		tally.Refused("cma", link.NoCMA)
	}
	t.report(settings.Socket)
	t.backlog.adoptable.Store(adoptable)
	return t.send(link.Agent, x)
}

// Close gives back what the target holds.
func (t *Target) Close() {
	t.Unmap()
	t.Peer.Release()
}

// Unmap gives back the mappings of the target's memory. It may be repeated.
func (t *Target) Unmap() {
	t.xpmem.release()
	t.held.release()
}
