package freeze

// The nosplit functions of this package run in the helper, on a stack that Go does
// not know and while the runtime stands still. They are also norace, and
// none may allocate, store a pointer or write outside the workspace and the swap.
// Do not measure their coverage under -race: the counters would enter the race
// detector, whose locks a stopped thread may hold.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The linker allows a chain of nosplit calls some 800 bytes, which unoptimised
// builds exceed. The helper's stack is ample, and an indirect call starts a new chain.
var (
	swapOne = (*workspace).swap
	store   = (*workspace).storeTouched

	stopAll          = (*workspace).stopThreads
	startWatchdog    = (*workspace).startWatchdog
	seizeOne         = (*workspace).seize
	signalOne        = (*workspace).signal
	readFile         = (*workspace).readThreadFile
	resumeOne        = (*workspace).resume
	resumeWait       = (*workspace).resumeWait
	resumeTransfer   = (*workspace).resumeTransfer
	skipInVector     = (*workspace).skipInVector
	findContinuation = (*workspace).continuationOf
)

var _ = helperMain // Only assembly calls it.

//go:nosplit
//go:norace
func helperMain() {
	w := orders.work
	// Our descriptors would keep a dead parent's sockets open.
	_, _ = call(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0)
	if parent, _ := call(unix.SYS_GETPPID, 0, 0, 0, 0); parent != orders.pid {
		return
	}
	failed := startWatchdog(w)
	if failed == none {
		if orders.way == byNamedTracing {
			w.awaitNaming()
		}
		failed = stopAll(w)
	}
	for failed == none && w.done < len(orders.swaps) {
		w.allowTimeFor(orders.swaps[w.done].End - orders.swaps[w.done].Start)
		failed = swapOne(w, &orders.swaps[w.done])
	}
	w.failed = failed
	w.yieldToSignals()
	if orders.way == bySignal {
		_, _ = call(unix.SYS_KILL, orders.pid, uintptr(unix.SIGCONT), 0, 0)
	}
}

//go:nosplit
//go:norace
func (w *workspace) swap(s *Swap) step {
	if !w.unchanged(s) {
		return changed
	}
	if s.Guard != nil && s.Guard.Veto() {
		return vetoed
	}
	size := s.End - s.Start
	switch s.Method {
	case ShareHuge, Move, Refill:
		return swapHuge(w, s)
	case Share:
		w.errno = store(w, s)
	case Unshare:
		w.errno = loadData(s.Segment, s.Start, s.End, s.Staging)
		if s.DropZeros {
			dropZeros(w, s)
		}
	case Borrow:
		// Peers are writing, so two reads of the segment would differ.
		w.errno = transfer(unix.SYS_PREAD64, s.Segment, s.Baseline, size, s.Start)
		for i := uintptr(0); i < size; i += 8 {
			*word(s.Staging + i) = *word(s.Baseline + i)
		}
	case Return:
		merge(s)
	}
	if w.errno != 0 {
		return copying
	}
	if failed := w.checkStopped(); failed != none {
		return failed
	}
	w.begun = w.done + 1
	if s.Method == Share || s.Method == Return {
		w.errno = mapSegment(s)
	} else {
		w.errno = moveStaging(s)
	}
	if w.errno != 0 {
		return remapping
	}
	w.done++
	return none
}

// unchanged catches a thread that has freed the buffer since the swap was planned.
// Before Linux 6.11 it sees only holes, unless the swap is a release.
//
//go:nosplit
//go:norace
func (w *workspace) unchanged(s *Swap) bool {
	q := &w.query
	for at := s.Start; at < s.End; at = q.End {
		if q.Find(orders.maps, at) != 0 {
			return mapped(s) && (s.Method != Unshare || listed(w, s))
		}
		if q.Inode != s.Inode || q.Access != uint64(s.Access) {
			return false
		}
	}
	return mapped(s)
}

//go:nosplit
//go:norace
func mapped(s *Swap) bool {
	_, errno := call(unix.SYS_MSYNC, s.Start, s.End-s.Start, unix.MS_ASYNC, 0)
	return errno != unix.ENOMEM
}

// storeTouched writes the pages to the segment. An untouched page of a file
// reads as absent but holds data, so only anonymous pages are skipped.
//
//go:nosplit
//go:norace
func (w *workspace) storeTouched(s *Swap) syscall.Errno {
	const presentOrSwapped = 3 << 62
	page, from := orders.pageSize, s.Start
	for at := s.Start; at < s.End && s.Inode == 0 && orders.pagemap >= 0; {
		count := min((s.End-at)/page, uintptr(len(w.entries)))
		if transfer(unix.SYS_PREAD64, orders.pagemap, uintptr(unsafe.Pointer(&w.entries)), count*8, at/page*8) != 0 {
			break
		}
		for i := range count {
			if w.entries[i]&presentOrSwapped == 0 {
				if errno := transfer(unix.SYS_PWRITE64, s.Segment, from, at-from, from); errno != 0 {
					return errno
				}
				from = at + page
			}
			at += page
		}
	}
	return transfer(unix.SYS_PWRITE64, s.Segment, from, s.End-from, from)
}

// loadData reads a range of the segment into zeroed memory, leaving out its holes.
// It needs no freeze.
//
//go:nosplit
//go:norace
func loadData(segment int, start, end, to uintptr) syscall.Errno {
	const worthSeeking = 64 << 10 // The search for a hole runs on through any neighbours.
	for at := start; at < end; {
		data, errno := call(unix.SYS_LSEEK, uintptr(segment), at, unix.SEEK_DATA, 0)
		if errno == unix.ENXIO || errno == 0 && data >= end {
			break
		}
		if at = end; errno == 0 && end-data > worthSeeking {
			at, errno = call(unix.SYS_LSEEK, uintptr(segment), data, unix.SEEK_HOLE, 0)
		}
		if errno == 0 {
			errno = transfer(unix.SYS_PREAD64, segment, to+data-start, min(at, end)-data, data)
		}
		if errno != 0 {
			return errno
		}
	}
	return 0
}

// merge passes on the bytes that this process changed in a borrowed page, and no others.
//
//go:nosplit
//go:norace
func merge(s *Swap) {
	for i := uintptr(0); i < s.End-s.Start; i += 8 {
		now := *word(s.Start + i)
		difference := now ^ *word(s.Baseline + i)
		if difference == 0 {
			continue
		}
		var mask uint64
		for octet := uint64(0xff); octet != 0; octet <<= 8 {
			if difference&octet != 0 {
				mask |= octet
			}
		}
		storeMasked(s.Staging+i, now, mask)
		*word(s.Baseline + i) = now // for a second attempt
	}
}

//go:nosplit
//go:norace
func mapSegment(s *Swap) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(unix.SYS_MMAP, s.Start, s.End-s.Start, uintptr(s.Access.Protection()),
		unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_NORESERVE, uintptr(s.Segment), s.Start)
	return errno
}

// moveStaging puts filled pages in place at once: another process that reads
// ours by CMA is not frozen, and would see fresh memory before it was filled.
//
//go:nosplit
//go:norace
func moveStaging(s *Swap) syscall.Errno {
	size, flags := s.End-s.Start, uintptr(unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED)
	if s.KeepStaging {
		flags |= unix.MREMAP_DONTUNMAP
	}
	_, _, errno := syscall.RawSyscall6(unix.SYS_MREMAP, s.Staging, size, size, flags, s.Start, 0)
	if errno != 0 && !mapped(s) { // The kernel may fail after it has unmapped the destination.
		_ = mapSegment(s)
	}
	return errno
}

// transfer is a whole pread or pwrite.
//
//go:nosplit
//go:norace
func transfer(trap uintptr, fd int, memory, size, offset uintptr) syscall.Errno {
	for done := uintptr(0); done < size; {
		n, errno := call(trap, uintptr(fd), memory+done, size-done, offset+done)
		if errno != 0 {
			return errno
		}
		if n == 0 {
			return unix.EIO
		}
		done += n
	}
	return 0
}

//go:nosplit
//go:norace
func word(address uintptr) *uint64 { return (*uint64)(unsafe.Add(nil, address)) }

// call takes no pointer into a goroutine's stack.
//
//go:nosplit
//go:norace
func call(trap, a, b, c, d uintptr) (uintptr, syscall.Errno) {
	result, _, errno := syscall.RawSyscall6(trap, a, b, c, d, 0, 0)
	return result, errno
}
