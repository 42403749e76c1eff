package freeze

// The methods for hugetlb memory, whose files cannot be written with pwrite. They
// run in the helper. The caller has allocated every page that they touch, but Refill's last.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// A Refilling is what the method Refill needs beyond a Swap.
//
// Without mremap, private huge pages can only be mapped empty and filled in place,
// and a process that reads ours by CMA is not frozen. So it is made to wait:
//
//  1. The data is copied to the Swap's segment, a file of its own, which is then
//     mapped privately. The addresses hold the same bytes as before.
//  2. The range is registered with a userfaultfd, and the file is emptied. Readers now wait.
//  3. UFFDIO_COPY fills each page from Baseline and maps it in one step, which wakes them.
type Refilling struct {
	Faults     int // the userfaultfd
	PageSize   uintptr
	Unreserved bool // the pool has pages for the file or for the mapping, but not for both at once

	PolicyMode, PolicyNodes, PolicyBits uintptr // arguments of mbind

	arguments [5]uintptr
	pause     unix.Timespec
}

var swapHuge = (*workspace).swapHuge

//go:nosplit
//go:norace
func (w *workspace) swapHuge(s *Swap) step {
	move(s.Staging, s.Start, s.End-s.Start)
	if s.Method == Refill {
		move(s.Baseline, s.Start, s.End-s.Start)
	}
	if failed := w.checkStopped(); failed != none {
		return failed
	}
	w.begun = w.done + 1
	switch s.Method {
	case ShareHuge:
		if w.errno = mapSegment(s); w.errno != 0 && !mapped(s) {
			rescue(s.Staging, s.Range, s.Access)
		}
	case Move:
		if w.errno = remap(s.Staging, s.Range); w.errno != 0 && !mapped(s) {
			rescue(s.Staging, s.Range, s.Access)
		}
	default:
		w.errno = refill(s)
	}
	if w.errno != 0 {
		return remapping
	}
	w.done++
	return none
}

var refill, fillMissing = refillPages, FillMissing

//go:nosplit
//go:norace
func refillPages(s *Swap) syscall.Errno {
	const register, missing, punch = 0xc020aa00, 1, unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	r, size := s.Refilling, s.End-s.Start
	errno := unix.ENOMEM
	if !r.Unreserved {
		errno = mapFile(s, 0)
	}
	if errno != 0 { // Another process may have taken the pages since the caller asked.
		r.Unreserved, errno = true, mapFile(s, unix.MAP_NORESERVE)
	}
	if errno != 0 {
		if !mapped(s) {
			rescue(s.Baseline, s.Range, s.Access)
		}
		return errno
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_MBIND, s.Start, size, r.PolicyMode, r.PolicyNodes, r.PolicyBits, 0)
	r.arguments[0], r.arguments[1], r.arguments[2] = s.Start, size, missing
	// After a failure the file keeps the data, which only costs pages.
	if _, errno := call(unix.SYS_IOCTL, uintptr(r.Faults), register, uintptr(unsafe.Pointer(&r.arguments)), 0); errno == 0 {
		if _, errno := call(unix.SYS_FALLOCATE, uintptr(s.Segment), punch, 0, size); errno == 0 {
			fillMissing(s)
		}
	}
	return 0
}

//go:nosplit
//go:norace
func mapFile(s *Swap, flags uintptr) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(unix.SYS_MMAP, s.Start, s.End-s.Start, uintptr(s.Access.Protection()|int(vma.ReadWrite)),
		unix.MAP_PRIVATE|unix.MAP_FIXED|flags, uintptr(s.Segment), 0)
	return errno
}

// FillMissing is the last step of a Refill, and leaves alone the pages that are there.
// The caller repeats it, in case the helper was killed. Where the pool has no page, Baseline's small ones move in.
//
//go:nosplit
//go:norace
func FillMissing(s *Swap) {
	// A reader may hold the file's page for a moment, and it is the one that we need.
	const ioctlCopy, pauses, pause = 0xc028aa03, 500, 1_000_000
	r, paused := s.Refilling, 0
	for at := s.Start; at < s.End; {
		from := s.Baseline + at - s.Start
		r.arguments[0], r.arguments[1], r.arguments[2], r.arguments[3] = at, from, r.PageSize, 0
		_, errno := call(unix.SYS_IOCTL, uintptr(r.Faults), ioctlCopy, uintptr(unsafe.Pointer(&r.arguments)), 0)
		if errno == unix.ENOMEM && paused < pauses {
			paused, r.pause.Nsec = paused+1, pause
			_, _ = call(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&r.pause)), 0, 0, 0)
			continue
		}
		if errno == unix.ENOMEM {
			page := vma.Range{Start: at, End: at + r.PageSize}
			if remap(from, page) != 0 {
				rescue(from, page, s.Access)
			} else { // The caller unmaps all of Baseline, so nothing else may settle in the hole.
				_, _, _ = syscall.RawSyscall6(unix.SYS_MMAP, from, r.PageSize, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED, ^uintptr(0), 0)
			}
		}
		at += r.PageSize
	}
}

//go:nosplit
//go:norace
func remap(from uintptr, to vma.Range) syscall.Errno {
	size := to.End - to.Start
	_, _, errno := syscall.RawSyscall6(unix.SYS_MREMAP, from, size, size, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED, to.Start, 0)
	return errno
}

// rescue is for a kernel that has failed after unmapping the destination.
//
//go:nosplit
//go:norace
func rescue(from uintptr, to vma.Range, access vma.Access) {
	_, _, errno := syscall.RawSyscall6(unix.SYS_MMAP, to.Start, to.End-to.Start, uintptr(access.Protection()|int(vma.ReadWrite)),
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED|unix.MAP_NORESERVE, ^uintptr(0), 0)
	if errno == 0 {
		move(to.Start, from, to.End-to.Start)
	}
}

//go:nosplit
//go:norace
func move(to, from, size uintptr) { memmove(unsafe.Add(nil, to), unsafe.Add(nil, from), size) }

// memmove is the runtime's, which unlike copy never enters the race detector.
//
//go:linkname memmove runtime.memmove
//go:noescape
func memmove(to, from unsafe.Pointer, size uintptr)
