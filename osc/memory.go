package osc

import (
	"unsafe"

	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/window"
)

// Attach adds data to a dynamic window, and returns the address by which other ranks
// reach its first byte. It is local. Attachments may overlap or adjoin, and one
// operation may span several.
func Attach[T datatype.Element](w *Window, data []T) (address int, err error) {
	if err := w.engine.Attach(baseOf(data), bytesOf(data)); err != nil {
		return 0, err
	}
	return int(uintptr(baseOf(data))), nil
}

// Detach undoes the newest [Attach] of data or, if there is none, of a slice that starts
// where data does. It is local, so the caller must know that no operation on that
// memory is under way, even if another attachment holds it too.
func Detach[T datatype.Element](w *Window, data []T) error {
	return w.engine.DetachSized(baseOf(data), bytesOf(data))
}

// SharedQuery returns a rank's memory as a slice: loads and stores go to the very
// bytes that the rank has in the window. For [ProcNull] it returns that of the lowest
// rank that has any. The slice is valid until [Window.Free]. Order accesses to it with
// epochs, notifications or [Window.Sync].
//
// It needs no epoch, and no call by the owner. If there can be no pointer, as for a
// rank on another node, the slice is empty and the error matches [ErrNotShared] and
// gives the reason.
func SharedQuery[T datatype.Element](w *Window, rank int) ([]T, error) {
	return elements[T](w.engine.SharedQuery(rank))
}

// SharedQueryAt is [SharedQuery] for a dynamic window. The slice runs from address to
// the end of its attachment, and is valid until that is detached.
func SharedQueryAt[T datatype.Element](w *Window, rank, address int) ([]T, error) {
	return elements[T](w.engine.SharedQueryAt(rank, uint64(address)))
}

func elements[T any](share window.Share, err error) ([]T, error) {
	count := share.Size / sizeOf[T]()
	if err != nil || count == 0 {
		return nil, err
	}
	if alignment := unsafe.Alignof(*new(T)); uintptr(share.Base)%alignment != 0 {
		return nil, rmaerr.New(ErrType, "the memory at %p is not aligned to the %d bytes that %T needs", share.Base, alignment, *new(T))
	}
	return unsafe.Slice((*T)(share.Base), count), nil
}

// A Route is the means by which operations reach a rank.
type Route struct {
	Name   string // from best to worst: "shm", "xpmem", "cma", "socket" or "tcp"
	Reason string // why each better one is not used
}

// Route returns the route that an operation on rank would take now. It improves
// when the rank's memory is adopted. If only parts are, it is that of the part
// which this process last began to use, or still copies to.
func (w *Window) Route(rank int) (Route, error) { return w.RouteAt(rank, 0) }

// RouteAt is [Window.Route] for one address of a dynamic window.
func (w *Window) RouteAt(rank, address int) (Route, error) {
	route, reason, err := w.engine.Route(rank, uint64(address))
	if err != nil {
		return Route{}, err
	}
	return Route{route.String(), reason}, nil
}
