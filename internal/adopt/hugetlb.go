package adopt

// hugetlb memory is adopted in whole huge pages, into a segment of that page size.
// The page table still counts small pages, which then come and go in whole huge ones.

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/hugetlb"
	"github.com/shmrma/shmrma/shm"
)

// A hugeSegment holds the adopted huge pages of one size, at offsets equal to their addresses.
type hugeSegment struct {
	*shm.Segment
	pageSize      uintptr
	device, inode uint64
	canRemap      bool
}

// examine returns the mappings under a new lease if they can be adopted, and widens it to whole huge pages.
func (s *Space) examine(l *Lease) ([]vma.Mapping, error) {
	for {
		mappings, err := s.survey(l.pages())
		if err == nil {
			err = s.checkMappings(l.pages(), mappings)
		}
		if err != nil {
			return nil, err
		}
		huge, err := s.hugeSegmentFor(mappings)
		if err != nil || huge == l.huge {
			return mappings, err
		}
		if l.huge != nil {
			return nil, freeze.ErrChanged
		}
		l.huge = huge
	}
}

// PageSize returns the unit in which the memory at address is adopted.
func (s *Space) PageSize(address uintptr) uintptr {
	s.mu.Lock()
	defer s.mu.Unlock()
	// What is wrong with the memory is for Adopt to report.
	mappings, _ := s.survey(roundOut(vma.Range{Start: address, End: address + 1}, pageSize))
	size, _ := commonPageSize(mappings)
	return max(size, pageSize)
}

// Segment returns the segment that holds the lease's pages, at offsets equal to their addresses.
func (l *Lease) Segment() *shm.Segment {
	if l.huge != nil {
		return l.huge.Segment
	}
	return l.space.segment
}

// pageSize is the unit in which the lease's memory is adopted.
func (l *Lease) pageSize() uintptr {
	if l.huge != nil {
		return l.huge.pageSize
	}
	return pageSize
}

func commonPageSize(mappings []vma.Mapping) (common uintptr, err error) {
	for _, m := range mappings {
		size, err := vma.PageSize(m)
		if err != nil {
			return 0, err
		}
		if common != 0 && size != common {
			return 0, fmt.Errorf("pages of %d KiB give way to pages of %d KiB at %#x, and no segment holds both", common>>10, size>>10, m.Start)
		}
		common = size
	}
	return common, nil
}

// hugeSegmentFor returns where mappings are adopted to, or nil if their pages are small.
func (s *Space) hugeSegmentFor(mappings []vma.Mapping) (*hugeSegment, error) {
	size, err := commonPageSize(mappings)
	if size <= pageSize {
		return nil, err
	}
	if i := slices.IndexFunc(s.huge, func(h *hugeSegment) bool { return h.pageSize == size }); i >= 0 {
		return s.huge[i], nil
	}
	segment, err := shm.CreateHuge("shmrma-adopted", 0, int(size))
	if err != nil {
		return nil, err
	}
	var info unix.Stat_t
	if err := unix.Fstat(segment.Fd(), &info); err != nil {
		segment.Close()
		return nil, fmt.Errorf("identify the segment for huge pages: %w", err)
	}
	s.huge = append(s.huge, &hugeSegment{segment, size, info.Dev, info.Ino, hugetlb.CanRemap(size)})
	return s.huge[len(s.huge)-1], nil
}

// hugeOwner returns the segment of m, if m is adopted hugetlb memory.
func (s *Space) hugeOwner(m vma.Mapping) *hugeSegment {
	for _, h := range s.huge {
		if m.Inode == h.inode && m.Device == h.device && m.Offset == uint64(m.Start) {
			return h
		}
	}
	return nil
}

// segmentOf returns the segment of an adopted mapping.
func (s *Space) segmentOf(m vma.Mapping) *shm.Segment {
	if h := s.hugeOwner(m); h != nil {
		return h.Segment
	}
	return s.segment
}

// discard frees the huge pages that overlap r, none of which may be adopted.
// It never punches part of one, which would zero bytes under a reader in another process.
func (h *hugeSegment) discard(r vma.Range) error {
	r = roundOut(r, h.pageSize)
	return h.Discard(int64(r.Start), int64(r.Size()))
}

// placementOf is orHomeOf for hugetlb memory, whose pages are the process's own although it has an inode.
func placementOf(m vma.Mapping, own policy) policy {
	m.Inode = 0
	return own.orHomeOf(m)
}

// takePages maps size bytes of huge pages, and allocates them by the placement.
func (h *hugeSegment) takePages(size uintptr, access vma.Access, flags, fd int, offset uintptr, placement policy) (vma.Range, error) {
	r, err := mmap(0, size, access.Protection()|int(vma.ReadWrite), flags, fd, offset)
	if errors.Is(err, unix.ENOMEM) && flags&unix.MAP_NORESERVE == 0 {
		return r, hugetlb.ErrEmpty
	}
	if err != nil {
		return r, err
	}
	placement.apply(r)
	if err := hugetlb.Touch(r.Start, size, h.pageSize); err != nil {
		unmap(r)
		return vma.Range{}, err
	}
	return r, nil
}

// A reservation of shared pages would outlive them, so they are allocated at once instead.
const sharedHuge = unix.MAP_SHARED | unix.MAP_NORESERVE

// shareHuge adopts m. After an error, some of it may be adopted.
func (s *Space) shareHuge(h *hugeSegment, m vma.Mapping, from *provenance) error {
	if err := hugetlb.Touch(m.Start, m.Size(), h.pageSize); err != nil {
		return fmt.Errorf("%v has pages that were never touched: %w", m.Range, err)
	}
	mover := mover{space: s, pageSize: h.pageSize, own: from.policy, mayPark: 2}
	mover.move = func(piece vma.Mapping, _ bool) error {
		alias, err := h.takePages(piece.Size(), 0, sharedHuge, h.Fd(), piece.Start, placementOf(piece, from.policy))
		if err == nil {
			err = s.swap(freeze.Swap{Mapping: piece, Method: freeze.ShareHuge, Staging: alias.Start, Segment: h.Fd()})
			unmap(alias)
		}
		if err != nil {
			_ = h.discard(piece.Range) // It only frees memory.
			return err
		}
		s.pages.add(piece.Range, from)
		return nil
	}
	err := mover.run(m)
	if err == nil || len(mover.parked) == 0 {
		return err
	}
	back := s.releaser(h, from.policy)
	back.parked, back.deadline = mover.parked, mover.deadline
	if back.unpark() != nil {
		err = fmt.Errorf("%w; %v has small pages now", err, back.parked[0].Range)
	}
	return err
}

// unshareHuge makes m private, with small pages wherever huge ones cannot be had.
func (s *Space) unshareHuge(h *hugeSegment, m vma.Mapping, own policy) error {
	mover := s.releaser(h, own)
	err := mover.run(m)
	if mover.parkedAll {
		return nil
	}
	_ = mover.unpark() // What stays small is private all the same.
	return err
}

// releaser returns a mover to private huge pages.
func (s *Space) releaser(h *hugeSegment, own policy) *mover {
	return &mover{space: s, pageSize: h.pageSize, own: own, mayPark: anyNumber, move: func(piece vma.Mapping, last bool) (err error) {
		placement := placementOf(piece, own)
		if h.canRemap {
			err = s.remapHuge(h, piece, placement)
		} else {
			err = s.refill(h, piece, placement, last)
		}
		if err == nil {
			s.settlePrivate(piece, placement, own)
		}
		return err
	}}
}

func (s *Space) remapHuge(h *hugeSegment, m vma.Mapping, placement policy) error {
	staging, err := h.takePages(m.Size(), m.Access, hugetlb.MapFlags(h.pageSize), -1, 0, placement)
	if err != nil {
		return err
	}
	return s.moveTo(staging, m)
}

// moveTo copies m to staging, which then takes its place.
func (s *Space) moveTo(staging vma.Range, m vma.Mapping) error {
	err := s.swap(freeze.Swap{Mapping: m, Method: freeze.Move, Staging: staging.Start})
	if err != nil {
		unmap(staging)
	}
	return err
}

// settlePrivate follows a swap that has put private pages in m's place.
func (s *Space) settlePrivate(m vma.Mapping, placement, own policy) {
	if placement != own {
		own.force(m.Range)
	}
	restore(m, false) // Huge pages are never swapped out, so the kernel does not lock them.
	s.forget(m.Range)
}
