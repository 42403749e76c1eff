package adopt

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// shareAll adopts the lease's pages that are still private, and tells whether it came to swap any.
func (s *Space) shareAll(l *Lease) (touched bool, err error) {
	mappings, err := s.examine(l)
	if err != nil {
		return false, err
	}
	r := l.pages()
	if private := slices.DeleteFunc(slices.Clone(mappings), s.owns); len(private) > 0 {
		if err := s.checkSwappable(private...); err != nil {
			return false, err
		}
		if err := s.budget.spend(s.maps); err != nil {
			return false, err
		}
		if err := l.Segment().Grow(int64(r.End)); err != nil {
			return false, fmt.Errorf("a page's offset in the sparse segment is its address, so this needs ulimit -f unlimited: %w", err)
		}
		growStackBelow(r.Start)
	}
	for _, m := range mappings {
		if s.owns(m) {
			// Only an mremap that extends adopted memory leaves some without a record.
			s.pages.add(m.Range, &provenance{serial: s.serial})
			continue
		}
		from := &provenance{s.serial, policyAt(m.Start)}
		if l.huge != nil {
			if err := s.shareHuge(l.huge, m, from); err != nil {
				return true, err
			}
			continue
		}
		for _, c := range chunks(m.Range) {
			if err := s.share(m.Part(c.Range), c, from.policy); err != nil {
				_ = s.discard(c.Range) // It only frees memory.
				return touched, err
			}
			s.pages.add(c.Range, from)
			touched = true
		}
	}
	return touched, nil
}

func (s *Space) share(m vma.Mapping, c chunk, own policy) error {
	if err := s.reset(m.Range); err != nil {
		return err
	}
	if err := s.prepare(m.Range, own.orHomeOf(m), hugeIn(m.Range)); err != nil {
		return err
	}
	locked := isLocked(m.Range)
	if err := s.swap(freeze.Swap{Mapping: m, Method: freeze.Share}); err != nil {
		return err
	}
	// Reading maps shared memory writable, many pages a fault, and spares the owner one for each.
	c.populate(m.Start, unix.MADV_POPULATE_READ)
	restore(m, locked)
	return nil
}

// prepare tells the segment where to put the pages of r, and how large to make them.
// The policy belongs to the segment, so it also binds a peer that is first to touch a page.
func (s *Space) prepare(r vma.Range, placement policy, huge []vma.Range) error {
	if placement.isDefault() && len(huge) == 0 {
		return nil
	}
	alias, err := s.alias(r)
	if err != nil {
		return err
	}
	defer unmap(alias)
	placement.apply(alias)
	for _, h := range huge {
		s.makeHuge(h, alias.Start+h.Start-r.Start)
	}
	return nil
}

// growStackBelow keeps the main stack growing, which only its lowest mapping
// can do: it has the kernel read the page below, if that is unmapped. This
// extends a stack, and is a harmless EFAULT anywhere else.
func growStackBelow(address uintptr) {
	below := address - pageSize
	if _, _, errno := unix.RawSyscall(unix.SYS_MSYNC, below, pageSize, unix.MS_ASYNC); errno == unix.ENOMEM {
		const noAction = 99 // rejected only after the mask has been read
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGPROCMASK, noAction, below, 0, 8, 0, 0)
	}
}
