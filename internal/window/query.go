package window

import (
	"errors"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
)

// ErrNotShared reports memory to which this process can have no pointer.
var ErrNotShared = errors.New("the memory cannot be shared")

// Share is another rank's memory, as this process can load and store it.
type Share struct {
	Base unsafe.Pointer
	Size int
	Unit int // the rank's displacement unit
}

// SharedQuery returns a rank's memory; for ProcNull, that of the lowest rank that has
// any. An error that matches ErrNotShared comes with a valid Unit.
func (w *Window) SharedQuery(rank int) (Share, error) {
	if !w.pin() {
		return Share{}, w.errFreed()
	}
	defer w.unpin()
	if rank == ProcNull {
		rank = 0
		for rank < len(w.Targets)-1 && w.Targets[rank].Size == 0 {
			rank++
		}
	}
	t, err := w.target(rank)
	switch {
	case err != nil:
		return Share{}, err
	case w.Dynamic:
		return Share{}, rmaerr.New(rmaerr.ErrFlavor, "the regions of a dynamic window are queried by address")
	case t.Size == 0:
		return Share{Base: t.Premapped, Unit: int(t.Unit)}, nil
	}
	return w.share(t, rank, t.Address)
}

// SharedQueryAt returns a rank's attached memory, from address to the end of its region.
func (w *Window) SharedQueryAt(rank int, address uint64) (Share, error) {
	if !w.pin() {
		return Share{}, w.errFreed()
	}
	defer w.unpin()
	t, err := w.target(rank)
	if err = w.needDynamic("a query by address", err); t == nil || err != nil {
		return Share{}, err
	}
	return w.share(t, rank, address)
}

func (w *Window) share(t *Target, rank int, address uint64) (Share, error) {
	base, size, refusal, err := t.Share(address)
	if refusal != nil {
		err = rmaerr.New(ErrNotShared, "rank %d: %w", rank, refusal)
	}
	if rank != w.Rank {
		w.notePointer(base, size)
	}
	return Share{base, size, int(t.Unit)}, err
}

// Route returns the route that an operation would take now, and why each better one
// is refused. Only a dynamic window looks at address.
func (w *Window) Route(rank int, address uint64) (settings.Route, string, error) {
	if !w.pin() {
		return 0, "", w.errFreed()
	}
	defer w.unpin()
	t, err := w.target(rank)
	if err != nil {
		return 0, "", err
	}
	if t == nil {
		return 0, "", rmaerr.New(rmaerr.ErrRank, "ProcNull has no route")
	}
	if !w.Dynamic {
		address = t.LastSought()
	}
	return t.Route(address)
}

// KindAt returns the kind of a rank's elements, or Mixed if it has named none.
func (w *Window) KindAt(rank int) element.Kind {
	if uint(rank) >= uint(len(w.kinds)) {
		return element.Mixed
	}
	return w.kinds[rank]
}

// Attach adds memory to a dynamic window.
func (w *Window) Attach(base unsafe.Pointer, size int) error {
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	if err := w.needDynamic("Attach", nil); err != nil {
		return err
	}
	return w.regions.Attach(base, size)
}

// Detach undoes the newest Attach at base.
func (w *Window) Detach(base unsafe.Pointer) error { return w.DetachSized(base, -1) }

// DetachSized is Detach, but prefers the newest Attach that also had the given size.
func (w *Window) DetachSized(base unsafe.Pointer, size int) error {
	if !w.pin() {
		return w.errFreed()
	}
	defer w.unpin()
	if err := w.needDynamic("Detach", nil); err != nil {
		return err
	}
	return w.regions.DetachSized(base, size)
}

func (w *Window) needDynamic(call string, earlier error) error {
	if earlier != nil || w.Dynamic {
		return earlier
	}
	return rmaerr.New(rmaerr.ErrFlavor, "%s needs a dynamic window, and this one is of the flavor %v", call, w.Flavor)
}
