package route

import (
	"errors"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/xpmem"
)

// attachment is a region of the owner's, mapped by XPMEM.
type attachment struct {
	*xpmem.Attachment
	base  uintptr
	start uint64
}

// attachments are those that a Target keeps out of the cache's reach until Close:
// a static window's one region, and any to which a pointer has been handed out.
type attachments struct {
	whole   atomic.Pointer[attachment]
	failure atomic.Pointer[error]
	mu      sync.Mutex
	kept    map[[2]uint64]*attachment
}

// attach maps a region by XPMEM. Unless keep is set, the caller releases it.
func (t *Target) attach(link *node.Link, r *region.Region, keep bool) (*attachment, error) {
	if link.NoXPMEM != nil {
		return nil, link.NoXPMEM
	}
	if failure := t.xpmem.failure.Load(); failure != nil && !t.Window.Dynamic {
		return nil, *failure
	}
	mapping, err := link.XPMEM.Attach(uintptr(r.Start), r.Size())
	if err != nil {
		failure := err
		t.xpmem.failure.Store(&failure)
		return nil, err
	}
	t.xpmem.failure.Store(nil)
	held := &attachment{mapping, uintptr(unsafe.Pointer(&mapping.Bytes(uintptr(r.Start), r.Size())[0])), r.Start}
	if keep {
		held = t.xpmem.keep(held, r)
	}
	if t.Window.Dynamic {
		t.report(settings.XPMEM)
		return held, nil
	}
	t.xpmem.whole.Store(held)
	if t.Window.Hosted {
		return held, t.publish(settings.XPMEM, held.base, r)
	}
	t.report(settings.XPMEM)
	return held, nil
}

func (a *attachments) keep(held *attachment, r *region.Region) *attachment {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := [2]uint64{r.Start, r.End}
	if known := a.kept[key]; known != nil {
		held.Release()
		return known
	}
	if a.kept == nil {
		a.kept = map[[2]uint64]*attachment{}
	}
	a.kept[key] = held
	return held
}

func (a *attachments) release() {
	for _, held := range a.kept {
		held.Release()
	}
	a.kept = nil
}

// runFragile runs a transfer on an XPMEM mapping, which faults once its owner has
// died or unmapped the memory. That is why such a mapping is not published to the
// fast paths, which could not turn the fault into an error.
func (t *Target) runFragile(x *Transfer, held *attachment) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = t.explainFault(cause)
		}
	}()
	m := t.mapped(held.base, held.start)
	m.fragile = true
	return m.run(x)
}

func (t *Target) explainFault(cause any) error {
	if _, isFault := cause.(interface{ Addr() uintptr }); !isFault {
		panic(cause)
	}
	// A dying process loses its memory before its sockets.
	for deadline := time.Now().Add(500 * time.Millisecond); t.Peer.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	if err := t.Peer.Err(); errors.Is(err, fault.ErrPeerLost) {
		return err
	}
	return fault.New(fault.ErrRange, "rank %d has not mapped that memory", t.Peer.Rank)
}
