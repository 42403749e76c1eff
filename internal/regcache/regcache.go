// Package regcache keeps a host MPI's caches of RDMA registrations from using pages that the engine has replaced.
package regcache

import (
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Caches are the registration caches of the MPI inside which the engine runs. They keep pages
// pinned after a transfer, and would go on using them after a swap, which they cannot see.
// Any goroutine may call the methods, but not during a freeze.
type Caches interface {
	// Invalidate keeps new transfers from using present registrations of the memory.
	Invalidate(address, size uintptr)
	// Unpin also ends the idle ones, which the caches would put off. It waits briefly for a
	// thread that may call the MPI, and reports whether one has done the job.
	Unpin(address, size uintptr) bool
}

// Exposed is the shared memory to which a window has given the program pointers. The host
// may register it for a message. Its owner discards the pages with the window, and later
// ones appear at the same addresses, in every process and unseen by its caches.
type Exposed struct {
	mu    sync.Mutex
	sizes map[uintptr]uintptr // by address
}

// Add must never be given private memory, whose contents Invalidate would clear.
func (e *Exposed) Add(base unsafe.Pointer, size int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sizes == nil {
		e.sizes = map[uintptr]uintptr{}
	}
	e.sizes[uintptr(base)] = max(e.sizes[uintptr(base)], uintptr(size))
}

// Invalidate makes the caches forget all that was added. It must come before an owner may reuse the memory.
func (e *Exposed) Invalidate(caches Caches) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for address, size := range e.sizes {
		caches.Invalidate(address, size)
		// Some caches listen to the kernel, which reports this but no hole in a file. The bytes stay.
		skip := address % uintptr(os.Getpagesize())
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, address-skip, size+skip, unix.MADV_DONTNEED)
	}
	e.sizes = nil
}
