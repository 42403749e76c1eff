package adopt

// Releasing hugetlb memory on kernels that cannot mremap it, which are those before Linux 5.16.

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/hugetlb"
	"github.com/shmrma/shmrma/shm"
)

// errStaysSmall reports that there is no safe way to private huge pages.
var errStaysSmall = errors.New("the kernel cannot mremap hugetlb memory")

// refill puts private huge pages in m's place, as freeze.Refilling describes. For a
// moment it needs each page twice, unless it goes without a reservation, as the last piece may.
func (s *Space) refill(h *hugeSegment, m vma.Mapping, placement policy, last bool) error {
	faults, err := hugetlb.OpenFaults()
	if err != nil {
		return fmt.Errorf("%w, and refuses %w", errStaysSmall, err)
	}
	defer unix.Close(faults)
	file, err := shm.CreateHuge("shmrma-released", int64(m.Size()), int(h.pageSize))
	if err != nil {
		return fmt.Errorf("%w, and %w", errStaysSmall, err)
	}
	defer file.Close()
	alias, err := h.takePages(m.Size(), 0, sharedHuge, file.Fd(), 0, placement)
	if err != nil {
		return err
	}
	defer unmap(alias)
	// A mapping that fails for want of a reservation has already unmapped its destination.
	trial, err := mmap(0, m.Size(), int(vma.ReadWrite), hugetlb.MapFlags(h.pageSize), -1, 0)
	unmap(trial)
	if err != nil && !last {
		return hugetlb.ErrEmpty
	}
	refilling := &freeze.Refilling{
		Faults: faults, PageSize: h.pageSize, Unreserved: err != nil,
		PolicyMode: uintptr(placement.mode), PolicyBits: maxNodes + 1,
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&placement)
	refilling.PolicyNodes = uintptr(unsafe.Pointer(&placement.nodes))

	baseline, err := mapPrivate(m)
	if err != nil {
		return err
	}
	advise(baseline, unix.MADV_POPULATE_WRITE) // out of the pause
	swap := freeze.Swap{Mapping: m, Method: freeze.Refill, Staging: alias.Start, Baseline: baseline.Start, Segment: file.Fd(), Refilling: refilling}
	if err = s.swap(swap); err == nil {
		freeze.FillMissing(&swap)
	}
	unmap(baseline)
	if err == nil && refilling.Unreserved {
		now, _ := s.maps.In(m.Range)
		s.unreserved = append(slices.DeleteFunc(s.unreserved, s.isGone), now...)
	}
	return err
}

func (s *Space) isGone(m vma.Mapping) bool {
	now, _ := s.maps.In(m.Range)
	return m.Inode == 0 || len(now) != 1 || now[0] != m
}

// shrinkUnreserved precedes a fork. If the pool is empty, a write to a huge page that the child
// shares takes it from the child, but only with a reservation: without one, the parent gets SIGBUS.
func (s *Space) shrinkUnreserved() {
	s.unreserved = slices.DeleteFunc(s.unreserved, func(m vma.Mapping) bool {
		if s.isGone(m) {
			return true
		}
		_, err := s.makeSmall(m, policyAt(m.Start))
		if err != nil {
			advise(m.Range, unix.MADV_DONTFORK)
		}
		return true
	})
}
