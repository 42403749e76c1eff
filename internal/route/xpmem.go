package route

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/xpmem"
)

// attachments are the XPMEM mappings that a Target keeps out of the cache's reach until
// Close: a static window's one region, and any to which a pointer has been handed out.
type attachments struct {
	whole   atomic.Uintptr // the local address of a static window's region
	failure atomic.Pointer[error]
	mu      sync.Mutex
	kept    map[[2]uint64]*xpmem.Attachment
}

// noXPMEM says why attaching is not worth trying. A dynamic window's next region may fare better.
func (t *Target) noXPMEM(link *node.Link) error {
	if failure := t.xpmem.failure.Load(); failure != nil && !t.Window.Dynamic {
		return *failure
	}
	return link.NoXPMEM
}

// note keeps the outcome of an attempt to attach, for Route.
func (a *attachments) note(err error) {
	if err != nil {
		failure := err
		a.failure.Store(&failure)
	} else if a.failure.Load() != nil {
		a.failure.Store(nil)
	}
}

func baseOf(mapping *xpmem.Attachment, r *region.Region) uintptr {
	return uintptr(unsafe.Pointer(&mapping.Bytes(uintptr(r.Start), r.Size())[0]))
}

// attach maps a region until Close, and returns its local address or why it has none.
func (t *Target) attach(link *node.Link, r *region.Region) (uintptr, error) {
	if err := t.noXPMEM(link); err != nil {
		return 0, err
	}
	a, key := &t.xpmem, [2]uint64{r.Start, r.End}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.kept[key] == nil {
		mapping, err := link.XPMEM.Attach(uintptr(r.Start), r.Size())
		if a.note(err); err != nil {
			return 0, err
		}
		if a.kept == nil {
			a.kept = map[[2]uint64]*xpmem.Attachment{}
		}
		a.kept[key] = mapping
	}
	return baseOf(a.kept[key], r), nil
}

// enterXPMEM lets later operations use what attach has mapped.
func (t *Target) enterXPMEM(base uintptr, r *region.Region) error {
	if !t.Window.Dynamic {
		if t.Window.Hosted {
			return t.publish(settings.XPMEM, base, r, r.Range)
		}
		t.xpmem.whole.Store(base)
	}
	t.report(settings.XPMEM)
	return t.drainAgent()
}

// runByXPMEM carries out a transfer within a region, unless XPMEM cannot map that.
func (t *Target) runByXPMEM(link *node.Link, r *region.Region, x *transfer.Transfer) (mapped bool, err error) {
	if t.noXPMEM(link) != nil {
		return false, nil
	}
	var base uintptr
	if t.Window.Dynamic {
		// Attachments come and go, so their mappings are left to the cache.
		mapping, err := link.XPMEM.Attach(uintptr(r.Start), r.Size())
		if t.xpmem.note(err); err != nil {
			return false, nil
		}
		defer mapping.Release()
		base = baseOf(mapping, r)
	} else if base, err = t.attach(link, r); err != nil {
		return false, nil
	}
	if err := t.enterXPMEM(base, r); err != nil {
		return true, err
	}
	return true, t.runFragile(x, base, r.Start)
}

func (a *attachments) release() {
	for _, mapping := range a.kept {
		mapping.Release()
	}
	a.kept = nil
}
