package window

import (
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/region"
)

// handedOut is the shared memory to which a hosted window has given the program pointers. The
// host may register it for a message. Its owner discards the pages with the window, and
// later ones appear at the same addresses, in every process and unseen by its caches.
type handedOut struct {
	mu    sync.Mutex
	sizes map[uintptr]uintptr // by address
}

// handOut must never be given private memory, whose contents takeBack would clear.
func (w *Window) handOut(base unsafe.Pointer, size int) {
	if w.Node.Caches == nil || size == 0 {
		return
	}
	h := &w.handedOut
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sizes == nil {
		h.sizes = map[uintptr]uintptr{}
	}
	h.sizes[uintptr(base)] = max(h.sizes[uintptr(base)], uintptr(size))
}

// handOutAllocation notes what the program reaches without a query. Small blocks keep their pages.
func (o *opening) handOutAllocation() {
	switch {
	case o.contiguous:
		o.handOut(o.Targets[0].Premapped, o.contiguousSize())
	case o.data.Size > heap.LargestKept:
		o.handOut(o.data.Pointer, o.data.Size)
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

// takeBack comes before Free's barrier, after which an owner may reuse the memory.
func (w *Window) takeBack() {
	h := &w.handedOut
	h.mu.Lock()
	defer h.mu.Unlock()
	for address, size := range h.sizes {
		w.Node.Caches.Invalidate(address, size)
		// Some caches listen to the kernel, which reports this but no hole in a file. The bytes stay.
		skip := address % uintptr(os.Getpagesize())
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, address-skip, size+skip, unix.MADV_DONTNEED)
	}
	h.sizes = nil
}
