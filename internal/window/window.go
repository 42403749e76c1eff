// Package window is the engine's window: MPI's one-sided model over raw memory.
// Package osc gives it types for Go programs, and mpi/ serves a host MPI with it.
//
// C's fast paths read the exported fields, and write none of them.
package window

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/loss"
	"github.com/shmrma/shmrma/internal/regcache"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/route"
	"github.com/shmrma/shmrma/internal/serve"
)

// ProcNull is a rank at which every operation succeeds and does nothing.
const ProcNull = math.MinInt32

// Flavor says where a window's memory comes from.
type Flavor uint32

// The flavors.
const (
	Create Flavor = iota + 1
	Allocate
	Dynamic
	Shared
)

func (f Flavor) String() string {
	if names := [...]string{Create: "create", Allocate: "allocate", Dynamic: "dynamic", Shared: "shared"}; f-1 < Shared {
		return names[f]
	}
	return "unknown"
}

// Bits of Window.Epoch and of Target.Access. An operation looks at their union.
const (
	Fenced          = 1 << iota // Epoch
	LockedAll                   // Epoch
	Started                     // Access
	LockedShared                // Access
	LockedExclusive             // Access
	Unchecked                   // either: the lock was asserted, not taken
	Locking                     // Epoch: some Access may hold a lock
	Grouped                     // Epoch: between Start and Complete
	Changing                    // Epoch and Exposure: a call is opening or closing an epoch
	Freed                       // Epoch
	Posted                      // Exposure

	Locked     = LockedShared | LockedExclusive
	Passive    = LockedAll | Locked
	Accessible = Fenced | Started | Passive
)

// Window is one rank's handle. It must not be copied, and is safe for concurrent use.
type Window struct {
	epochs
	Targets []Target
	route.Common
	Steps []Step

	Rank   int
	Flavor Flavor
	Base   unsafe.Pointer // this rank's memory, unless Dynamic
	Handle any            // whatever wraps this Window

	kinds    []element.Kind // by rank; see KindAt
	regions  *region.Registry
	progress func()
	paused   *departure // see FreeOrPause
	holdings
	pointers regcache.Exposed
	losses   loss.Group
	service  serve.Window
	leaving
	calls
	tickets
}

// epochs is the state of a Go program's epoch calls. C has its own; see LeaveEpochsToHost.
type epochs struct {
	Epoch, Exposure   uint32
	Barriers          uint64  // begun by this rank
	Accessed, Exposed []int32 // the groups of Start and of Post
}

// Target is one rank of a window.
type Target struct {
	targetEpochs
	Unit uint64 // bytes in one displacement
	route.Target
}

type targetEpochs struct {
	Access        uint32
	Ticket        uint32 // of the exclusive lock, while it is held
	Starts, Posts uint64 // epochs that this rank has opened towards that one
}

func (w *Window) self() *Target { return &w.Targets[w.Rank] }

// Live returns an error once the window has been freed.
func (w *Window) Live() error {
	if w.ended.Load() {
		return w.errFreed()
	}
	return nil
}

// target returns nil for ProcNull.
func (w *Window) target(rank int) (*Target, error) {
	if err := w.Live(); err != nil || rank == ProcNull {
		return nil, err
	}
	if uint(rank) >= uint(len(w.Targets)) {
		return nil, rmaerr.New(rmaerr.ErrRank, "%d, in a window of %d ranks", rank, len(w.Targets))
	}
	return &w.Targets[rank], nil
}

// within returns the rank's Target if its epoch has one of the bits, and otherwise nil.
func (w *Window) within(rank int, bits uint32) *Target {
	if targets := w.Targets; uint(rank) < uint(len(targets)) {
		if t := &targets[rank]; (atomic.LoadUint32(&w.Epoch)|atomic.LoadUint32(&t.Access))&bits != 0 {
			return t
		}
	}
	return nil
}

// accessible is target, for a call that needs an access epoch.
func (w *Window) accessible(rank int) (*Target, error) {
	t, err := w.target(rank)
	if t != nil && w.within(rank, Accessible) == nil {
		return nil, rmaerr.New(rmaerr.ErrEpoch, "no access epoch is open to rank %d; call Fence, Start, Lock or LockAll first", rank)
	}
	return t, err
}

// beginEpoch sets Epoch to Changing, which ends a fence's epoch. It fails if another access epoch is open.
func (w *Window) beginEpoch(call string) error {
	old := atomic.LoadUint32(&w.Epoch)
	if old&^(Fenced|Locking) != 0 || !atomic.CompareAndSwapUint32(&w.Epoch, old, Changing) {
		return w.conflict(call)
	}
	for rank := 0; old&Locking != 0 && rank < len(w.Targets); rank++ {
		if atomic.LoadUint32(&w.Targets[rank].Access) != 0 {
			atomic.CompareAndSwapUint32(&w.Epoch, Changing, old)
			return rmaerr.New(rmaerr.ErrEpoch, "%s while rank %d is locked", call, rank)
		}
	}
	return nil
}

// conflict explains why the state of Epoch forbids a call.
func (w *Window) conflict(call string) error {
	switch state := atomic.LoadUint32(&w.Epoch); {
	case w.ended.Load():
		return w.Live()
	case state&LockedAll != 0:
		return rmaerr.New(rmaerr.ErrEpoch, "%s between LockAll and UnlockAll", call)
	case state&Grouped != 0:
		return rmaerr.New(rmaerr.ErrEpoch, "%s between Start and Complete", call)
	}
	return rmaerr.New(rmaerr.ErrEpoch, "%s while another call opens or closes an epoch", call)
}

// unopened explains why a call has no epoch to close or to work in.
func (w *Window) unopened(call, opener string) error {
	if err := w.Live(); err != nil {
		return err
	}
	return rmaerr.New(rmaerr.ErrEpoch, "%s without %s", call, opener)
}

// firstError is cmp.Or for errors, and inlined.
func firstError(a, b error) error {
	if a != nil {
		return a
	}
	return b
}
