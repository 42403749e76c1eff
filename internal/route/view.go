package route

import (
	"sync/atomic"
	"unsafe"
)

// View is the mapped piece of a target that operations reach with no further
// look-up. The fast paths in Go and in C read it.
//
// Ordering: a static window's View is written once, Size last and with a release, so
// a reader that acquires a Size may use the rest. A dynamic window's follows the
// attachment last used: Sequence is a sequence lock around it, and it holds only
// while the owner's generation, at Current, equals Generation.
type View struct {
	Size       uint64
	Base       uintptr // the local address of Start
	Start      uint64  // in the owner's address space
	Current    *uint64 // nil for a static window
	Generation uint64
	Sequence   uint64
}

// Pointer makes a pointer of an address that a mapping, or a region's registry, keeps valid.
func Pointer(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// Static returns the local address of size bytes, at least one, offset bytes into a static window.
func (v *View) Static(offset, size uint64) (local uintptr, ok bool) {
	if limit := atomic.LoadUint64(&v.Size); offset < limit && size-1 < limit-offset {
		return v.Base + uintptr(offset), true
	}
	return 0, false
}

// Dynamic returns the local address of size bytes, at least one, at the owner's address.
func (v *View) Dynamic(address, size uint64) (local uintptr, ok bool) {
	sequence := atomic.LoadUint64(&v.Sequence)
	limit, offset := atomic.LoadUint64(&v.Size), address-atomic.LoadUint64(&v.Start)
	return atomic.LoadUintptr(&v.Base) + uintptr(offset), offset < limit && size-1 < limit-offset &&
		atomic.LoadUint64(&v.Generation) == atomic.LoadUint64(v.Current) &&
		sequence&^1 == atomic.LoadUint64(&v.Sequence)
}

// set has one writer at a time.
func (v *View) set(base uintptr, start, size, generation uint64) {
	atomic.AddUint64(&v.Sequence, 1)
	atomic.StoreUintptr(&v.Base, base)
	atomic.StoreUint64(&v.Start, start)
	atomic.StoreUint64(&v.Generation, generation)
	atomic.StoreUint64(&v.Size, size)
	atomic.AddUint64(&v.Sequence, 1)
}
