package adopt

import (
	"errors"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

func (s *Space) invalidateCaches(r vma.Range) {
	if s.Caches != nil {
		s.Caches.Invalidate(r.Start, r.Size())
	}
}

// Unpin is that of the Caches, for whole huge pages: a neighbour's registration may pin one.
func (s *Space) Unpin(address, size uintptr) bool {
	r := roundOut(vma.Range{Start: address, End: address + size}, hugeSize)
	return s.Caches != nil && s.Caches.Unpin(r.Start, r.End-r.Start)
}

// withCachesInvalidated runs a swap of r, which fails with ErrBusy if the pages are pinned, and gives it a
// second try without the idle registrations. One that is made meanwhile pins the pages again.
// The last notice is for those that pin nothing, as with on-demand paging.
func (s *Space) withCachesInvalidated(r vma.Range, swap func() error) error {
	s.invalidateCaches(r)
	defer s.invalidateCaches(r)
	err := swap()
	if errors.Is(err, ErrBusy) && s.Unpin(r.Start, r.Size()) {
		err = swap()
	}
	return err
}
