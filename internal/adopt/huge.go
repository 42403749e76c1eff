package adopt

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/procself"
)

// hugeSize is what one page of page table entries spans.
var hugeSize = pageSize / 8 * pageSize

// hugeIn returns the transparent huge pages that lie wholly in r. It finds none
// before Linux 6.7, where asking would cost a walk of the whole process.
func hugeIn(r vma.Range) (huge []vma.Range) {
	const pagemapScan, isZero, isHuge = 0xc0606610, 1 << 5, 1 << 6
	start, end := (r.Start+hugeSize-1)&^(hugeSize-1), r.End&^(hugeSize-1)
	if start >= end {
		return nil
	}
	pagemap, err := procself.OpenPagemap()
	if err != nil {
		return nil
	}
	defer pagemap.Close()
	var found [8]struct{ start, end, categories uintptr }
	scan := struct {
		size, flags, start, end, walkEnd  uintptr
		found                             unsafe.Pointer
		capacity, maxPages                uintptr
		inverted, required, anyOf, report uint64
	}{start: start, end: end, found: unsafe.Pointer(&found), capacity: uintptr(len(found)), inverted: isZero, required: isHuge | isZero, report: isHuge}
	scan.size = unsafe.Sizeof(scan)
	n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(pagemap), pagemapScan, uintptr(unsafe.Pointer(&scan)))
	if errno != 0 {
		return nil
	}
	for _, f := range found[:n] {
		huge = append(huge, vma.Range{Start: f.start, End: f.end})
	}
	return huge
}

// makeHuge gives the empty range r of the segment, mapped at alias, huge pages
// if the kernel has any. Collapsing before the copy has one page to move, not all.
func (s *Space) makeHuge(r vma.Range, alias uintptr) {
	for at := r.Start; at < r.End; at += hugeSize {
		_, _ = unix.Pwrite(s.segment.Fd(), []byte{0}, int64(at)) // The kernel collapses no empty range.
	}
	advise(vma.Range{Start: alias, End: alias + r.Size()}, unix.MADV_COLLAPSE)
}
