package adopt

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

const private = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE

func mmap(address, size uintptr, protection, flags, fd int, offset uintptr) (vma.Range, error) {
	start, _, errno := unix.Syscall6(unix.SYS_MMAP, address, size, uintptr(protection), uintptr(flags), uintptr(fd), offset)
	if errno != 0 {
		return vma.Range{}, fmt.Errorf("map %d bytes (vm.max_map_count, ulimit -v?): %w", size, errno)
	}
	return vma.Range{Start: start, End: start + size}, nil
}

func unmap(r vma.Range) {
	if r.Size() > 0 {
		_, _, _ = unix.Syscall(unix.SYS_MUNMAP, r.Start, r.Size(), 0)
	}
}

// advise gives a hint, which an older kernel may not know.
func advise(r vma.Range, advice uintptr) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, r.Start, r.Size(), advice)
}

// mapLike makes a mapping of r's size. If r can hold a huge page, they line up.
func mapLike(r vma.Range, protection, flags, fd int, offset uintptr) (vma.Range, error) {
	if r.Size() < hugeSize {
		return mmap(0, r.Size(), protection, flags, fd, offset)
	}
	room, err := mmap(0, r.Size()+hugeSize, unix.PROT_NONE, private, -1, 0)
	if err != nil {
		return room, err
	}
	made, err := mmap(room.Start+(r.Start-room.Start)%hugeSize, r.Size(), protection, flags|unix.MAP_FIXED, fd, offset)
	if err != nil {
		unmap(room)
		return made, err
	}
	unmap(vma.Range{Start: room.Start, End: made.Start})
	unmap(vma.Range{Start: made.End, End: room.End})
	return made, nil
}

// mapPrivate returns zeroed memory that can take m's place once it is filled.
func mapPrivate(m vma.Mapping) (vma.Range, error) {
	return mapLike(m.Range, m.Access.Protection()|int(vma.ReadWrite), private, -1, 0)
}

// alias maps the segment's pages for r at another address.
func (s *Space) alias(r vma.Range) (vma.Range, error) {
	return mapLike(r, int(vma.ReadWrite), unix.MAP_SHARED, s.segment.Fd(), r.Start)
}

// A stagingArea stages small releases. The kernel joins two private mappings only if
// they were cut from the same one, at the same distance. Staged afresh, every
// page released on its own would stay a mapping, until vm.max_map_count is reached.
type stagingArea struct {
	vma.Range
	placement policy
}

const (
	stagingPeriod = 8 << 20
	largestCut    = 1 << 20
)

// canCut tries MREMAP_DONTUNMAP, of Linux 5.7.
var canCut = sync.OnceValue(func() bool {
	from, err := mmap(0, pageSize, int(vma.ReadWrite), private, -1, 0)
	if err != nil {
		return false
	}
	defer unmap(from)
	to, _, errno := unix.Syscall6(unix.SYS_MREMAP, from.Start, pageSize, pageSize, unix.MREMAP_MAYMOVE|unix.MREMAP_DONTUNMAP, 0, 0)
	if errno == 0 {
		unmap(vma.Range{Start: to, End: to + pageSize})
	}
	return errno == 0
})

// cut returns zeroed staging for m, if m is small and ordinary.
func (a *stagingArea) cut(m vma.Mapping) (vma.Range, bool) {
	if m.Size() > largestCut || m.Access != vma.ReadWrite|vma.Shared || !canCut() {
		return vma.Range{}, false
	}
	if a.Size() == 0 {
		var err error
		if a.Range, err = mmap(0, stagingPeriod+largestCut, int(vma.ReadWrite), private, -1, 0); err != nil {
			return vma.Range{}, false
		}
		advise(a.Range, unix.MADV_NOHUGEPAGE) // Each cut would clear a whole one.
		// Under mlockall, each cut would be counted against the limit for good.
		_, _, _ = unix.Syscall(unix.SYS_MUNLOCK, a.Start, a.Size(), 0)
	}
	start := a.Start + m.Start%stagingPeriod
	return vma.Range{Start: start, End: start + m.Size()}, true
}

// place sets the policy of the whole area, which must stay one mapping.
func (a *stagingArea) place(p policy) {
	if p != a.placement {
		p.force(a.Range)
		a.placement = p
	}
}

// drop discards an area in which a failed swap may have left data.
func (a *stagingArea) drop() {
	unmap(a.Range)
	*a = stagingArea{}
}
