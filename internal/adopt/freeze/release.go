package freeze

// This file runs in the helper too: see helper.go for its rules.

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// Each starts a new chain of nosplit calls.
var (
	dropZeros = (*workspace).dropZeros
	listed    = (*workspace).listed
)

// dropZeros frees the pages of Staging that hold only zeros. The segment has
// one for every untouched page that anybody has read.
//
//go:nosplit
//go:norace
func (w *workspace) dropZeros(s *Swap) {
	page, end := orders.pageSize, s.Staging+s.End-s.Start
	for at := s.Staging; at < end; {
		count := min((end-at)/page, uintptr(len(w.names)))
		if _, errno := call(unix.SYS_MINCORE, at, count*page, uintptr(unsafe.Pointer(&w.names)), 0); errno != 0 {
			return
		}
		zeros := at
		for i := range count {
			// A page that is not resident may be in swap, and reading it would fault.
			if w.names[i]&1 == 0 || !isZero(at, page) {
				drop(zeros, at)
				zeros = at + page
			}
			at += page
		}
		drop(zeros, at)
	}
}

//go:nosplit
//go:norace
func drop(start, end uintptr) {
	if start < end {
		_, _ = call(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED, 0)
	}
}

//go:nosplit
//go:norace
func isZero(start, size uintptr) bool {
	for at := start; at < start+size; at += 8 {
		if *word(at) != 0 {
			return false
		}
	}
	return true
}

// listed tells from the text of /proc/self/maps whether all that is mapped in s
// is still shared, and of its file. A release that is retried runs beside the
// program, which may have freed the buffer and put another in its place.
//
//go:nosplit
//go:norace
func (w *workspace) listed(s *Swap) bool {
	// A line is "start-end access offset device inode name".
	const startField, endField, accessField, inodeField = 0, 1, 2, 5
	var field int
	var start, end, inode, offset uintptr
	var shared bool
	for {
		n, errno := call(unix.SYS_PREAD64, uintptr(orders.maps), uintptr(unsafe.Pointer(&w.names)), uintptr(len(w.names)), offset)
		if errno != 0 || n == 0 {
			return errno == 0
		}
		offset += n
		for _, c := range w.names[:n] {
			digit := uintptr(c&0xf + c>>6*9)
			switch {
			case c == '\n':
				if start >= s.End {
					return true
				}
				if end > s.Start && (uint64(inode) != s.Inode || shared != (s.Access&vma.Shared != 0)) {
					return false
				}
				field, start, end, inode = 0, 0, 0, 0
			case c == ' ', c == '-' && field == startField:
				field++
			case field == startField:
				start = start<<4 | digit
			case field == endField:
				end = end<<4 | digit
			case field == accessField:
				shared = c == 's'
			case field == inodeField:
				inode = inode*10 + digit
			}
		}
	}
}
