package adopt

import (
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/hugetlb"
	"github.com/shmrma/shmrma/internal/procself"
)

const (
	// hugeChunk bounds one freeze. Each stays a mapping, as the kernel never joins those of hugetlb memory.
	hugeChunk = 16 << 20
	// poolPatience outlasts another rank's swap, which takes a free page and then frees one.
	poolPatience = 2 * time.Second
	anyNumber    = math.MaxInt
)

// A mover replaces huge pages with others, with as few spare ones as the pool has.
//
// If it has none, the data of one page is parked in small pages, which frees that
// page to serve the rest as a spare, and moves last. The addresses hold the right
// data throughout, so a process that takes the freed page only leaves ours small.
type mover struct {
	space    *Space
	pageSize uintptr
	own      policy
	mayPark  int
	// move returns hugetlb.ErrEmpty, having changed nothing, if it lacks pages. After the last piece no more are freed.
	move func(piece vma.Mapping, last bool) error

	parked    []vma.Mapping
	parkedAll bool // every piece has been moved or parked
	deadline  time.Time
}

func (v *mover) run(m vma.Mapping) error {
	step := max(hugeChunk, v.pageSize)
	for m.Size() > 0 {
		piece := m.Part(vma.Range{Start: m.Start, End: m.Start + step})
		err := v.move(piece, false)
		switch empty := errors.Is(err, hugetlb.ErrEmpty); {
		case empty && piece.Size() > v.pageSize:
			step = piece.Size() / v.pageSize / 2 * v.pageSize
			continue
		case empty && len(v.parked) < v.mayPark, errors.Is(err, errStaysSmall):
			err = v.park(piece)
		case empty && v.pause():
			continue
		}
		if err != nil {
			return err
		}
		m = m.Part(vma.Range{Start: piece.End, End: m.End})
	}
	v.parkedAll = true
	return v.unpark()
}

func (v *mover) unpark() error {
	for len(v.parked) > 0 {
		switch err := v.move(v.parked[0], len(v.parked) == 1); {
		case err == nil:
			v.parked = v.parked[1:]
		case !errors.Is(err, hugetlb.ErrEmpty) && !errors.Is(err, ErrBusy) || !v.pause():
			return err
		}
	}
	return nil
}

// pause waits a little for the pool, unless that has been in vain for too long.
func (v *mover) pause() bool {
	if v.deadline.IsZero() {
		v.deadline = time.Now().Add(poolPatience)
	}
	time.Sleep(time.Millisecond)
	return time.Now().Before(v.deadline)
}

func (v *mover) park(m vma.Mapping) error {
	if m.Access&vma.Shared == 0 && sharedWithChild(m.Start) {
		return fmt.Errorf("%w, and a forked child keeps the one at %#x", hugetlb.ErrEmpty, m.Start)
	}
	small, err := v.space.makeSmall(m, v.own)
	if err == nil {
		v.parked = append(v.parked, small)
	}
	return err
}

// makeSmall puts ordinary private pages in m's place, and returns the new mapping.
func (s *Space) makeSmall(m vma.Mapping, own policy) (vma.Mapping, error) {
	staging, err := mapPrivate(m)
	if err != nil {
		return m, err
	}
	placement := placementOf(m, own)
	placement.apply(staging)
	advise(staging, unix.MADV_HUGEPAGE)
	advise(staging, unix.MADV_POPULATE_WRITE) // out of the pause
	if err := s.moveTo(staging, m); err != nil {
		return m, err
	}
	s.settlePrivate(m, placement, own)
	return vma.Mapping{Range: m.Range, Access: m.Access &^ vma.Shared}, nil
}

// sharedWithChild tells whether an anonymous page is mapped by another process as well, so that parking would not free it.
func sharedWithChild(address uintptr) bool {
	pagemap, err := procself.OpenPagemap()
	if err != nil {
		return false
	}
	defer pagemap.Close()
	entry, _ := pagemap.Entry(address) // What cannot be read counts as absent.
	return entry&(procself.PagePresent|procself.PageOfFile|procself.PageExclusive) == procself.PagePresent
}
