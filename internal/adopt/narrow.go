package adopt

import (
	"cmp"
	"errors"
	"time"

	"github.com/shmrma/shmrma/internal/adopt/holders"
	"github.com/shmrma/shmrma/internal/adopt/vma"
)

const (
	// heldPieces is how many pieces of a mapping may be found held before the rest is taken to be.
	heldPieces = 4
	// A slower refusal has waited for a thread or a peer, as each further try would.
	slowRefusal = time.Second
)

func isIdle(p *page) bool { return p.leases == 0 }

// unshareIdle makes the pages of r that no lease holds private, or as many as it can.
func (s *Space) unshareIdle(r vma.Range) (refusal error) {
	err := s.eachMapping(r, isIdle, func(m vma.Mapping, own policy) error {
		began := time.Now()
		err := s.unshareAround(m, own)
		refusal = cmp.Or(refusal, err)
		if time.Since(began) > slowRefusal {
			return err
		}
		return nil
	})
	return cmp.Or(refusal, err)
}

// unshareAround goes around the obstacles that lie in the pages themselves.
func (s *Space) unshareAround(m vma.Mapping, own policy) error {
	err := s.unshare(m, own)
	if errors.Is(err, holders.ErrMapped) && s.AskPeersToDrop != nil {
		// A huge page counts as mapped if any part of it is.
		blocks := roundOut(m.Range, s.block)
		s.AskPeersToDrop(s.segmentOf(m), blocks.Start, blocks.End)
		err = s.eachMapping(m.Range, isIdle, s.unshare)
	}
	if !errors.Is(err, holders.ErrHeld) || m.Size() == pageSize || m.Inode != s.inode {
		return err
	}
	// Most often the holder is a neighbour's transfer, at an edge.
	inside := vma.Range{Start: m.Start + pageSize, End: m.End - pageSize}
	pieces := []vma.Range{{Start: m.Start, End: inside.Start}, {Start: inside.End, End: m.End}}
	for _, c := range chunks(inside) {
		pieces = append(pieces, c.Range)
	}
	held := 0
	for _, piece := range pieces {
		if err := s.eachMapping(piece, isIdle, s.unshare); err != nil {
			if held++; held == heldPieces || !errors.Is(err, holders.ErrHeld) {
				return err
			}
		}
	}
	if held == 0 {
		return nil
	}
	return err
}
