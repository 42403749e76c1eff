package adopt

import (
	"fmt"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// lentMemory is where another library's peers may write at any time, past the gate.
type lentMemory struct {
	ranges     map[vma.Range]int // each with how often it was lent
	everywhere error
}

func pagesUnder(address, size uintptr) vma.Range {
	last := ^uintptr(0) &^ (pageSize - 1)
	if size == 0 || address >= last {
		return vma.Range{}
	}
	return roundOut(vma.Range{Start: address, End: address + min(size, last-address)}, pageSize)
}

// Lend keeps the pages under a window of the host MPI's from being swapped, either
// way, until TakeBack. It returns once no swap is under way.
func (s *Space) Lend(address, size uintptr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lent.ranges == nil {
		s.lent.ranges = map[vma.Range]int{}
	}
	s.lent.ranges[pagesUnder(address, size)]++
}

// TakeBack undoes one Lend, and makes the releases that it had put off.
func (s *Space) TakeBack(address, size uintptr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := pagesUnder(address, size)
	if s.lent.ranges[r]--; s.lent.ranges[r] <= 0 {
		delete(s.lent.ranges, r)
	}
	_ = s.unshareIdle(r) // What stays shared is being retried.
}

// Forbid refuses every later swap, for this reason.
func (s *Space) Forbid(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lent.everywhere = reason
}

func (l *lentMemory) check(r vma.Range) error {
	for lent := range l.ranges {
		if shared := r.Clip(lent); shared.Size() > 0 {
			return fmt.Errorf("%w: a window of the host MPI's lies on %v; take the memory from MPI_Alloc_mem", ErrBusy, shared)
		}
	}
	return l.everywhere
}
