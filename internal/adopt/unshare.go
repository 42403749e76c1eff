package adopt

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// eachMapping visits the matching pages of r that are still ours, by mapping and policy.
func (s *Space) eachMapping(r vma.Range, match func(*page) bool, visit func(vma.Mapping, policy) error) error {
	for _, run := range s.pages.runs(r, match) {
		mappings, err := s.survey(run.Range)
		if err != nil {
			return err
		}
		for _, m := range s.joinSplit(mappings) {
			if s.owns(m) {
				if err := visit(m, run.provenance.policy); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *Space) unshare(m vma.Mapping, own policy) error {
	if err := s.checkSwappable(m); err != nil {
		return err
	}
	if h := s.hugeOwner(m); h != nil {
		return s.unshareHuge(h, m, own)
	}
	// Pieces of one staging mapping join up again where they land.
	staging, fromArea := s.staging.cut(m)
	if !fromArea {
		var err error
		if staging, err = mapPrivate(m); err != nil {
			return err
		}
	}
	huge := len(hugeIn(m.Range)) > 0 // Freeing part of a huge page would break it up.
	if huge {
		advise(staging, unix.MADV_HUGEPAGE)
	}
	locked := isLocked(m.Range)
	// Going down, each search for a hole ends at the chunk discarded before.
	for _, c := range slices.Backward(chunks(m.Range)) {
		part := m.Part(c.Range)
		piece := vma.Range{Start: staging.End - c.Size(), End: staging.End}
		placement := own.orHomeOf(part)
		if fromArea {
			s.staging.place(placement)
		} else {
			placement.apply(staging) // Splitting it would keep the pieces apart.
		}
		c.populate(piece.Start, unix.MADV_POPULATE_WRITE) // out of the pause
		if err := s.swap(freeze.Swap{Mapping: part, Method: freeze.Unshare, Staging: piece.Start, KeepStaging: fromArea, DropZeros: !huge}); err != nil {
			if fromArea {
				s.staging.drop()
			} else {
				unmap(staging)
			}
			return err
		}
		staging.End = piece.Start
		if placement != own {
			own.force(c.Range)
		}
		restore(part, locked)
		s.forget(c.Range)
	}
	return nil
}
