package window

import (
	"unsafe"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/region"
)

// notePointer records shared memory that the program may pass to its MPI.
func (w *Window) notePointer(base unsafe.Pointer, size int) {
	if w.Node.Caches != nil && size != 0 {
		w.pointers.Add(base, size)
	}
}

// noteAllocation notes what the program reaches without a query. Small blocks keep their pages.
func (o *opening) noteAllocation() {
	switch {
	case o.contiguous:
		o.notePointer(o.Targets[0].Premapped, o.contiguousSize())
	case o.data.Size > heap.LargestKept:
		o.notePointer(o.data.Pointer, o.data.Size)
	}
}

// unpinForAdoption ends the idle registrations of a create window's memory now, while
// the program is in the library. It may be elsewhere when a peer asks for a pointer.
func (o *opening) unpinForAdoption() {
	if o.Node.Caches == nil || o.MappedOnly {
		return
	}
	base := uintptr(o.Window.Base)
	if own, err := o.regions.Find(uint64(base)); err == nil && own.State == region.Private {
		o.Node.Space.Unpin(base, uintptr(o.Size))
	}
}
