package adopt

import (
	"fmt"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// blockedRanges are where another library's peers may write at any time, past the gate.
type blockedRanges struct {
	ranges     map[vma.Range]int // each with how often it was blocked
	everywhere error
}

func pagesUnder(address, size uintptr) vma.Range {
	last := ^uintptr(0) &^ (pageSize - 1)
	if size == 0 || address >= last {
		return vma.Range{}
	}
	return roundOut(vma.Range{Start: address, End: address + min(size, last-address)}, pageSize)
}

// BlockSwaps keeps the pages under a window of the host MPI's from being swapped, either
// way, until UnblockSwaps. It returns once no swap is under way.
func (s *Space) BlockSwaps(address, size uintptr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.blocked.ranges == nil {
		s.blocked.ranges = map[vma.Range]int{}
	}
	s.blocked.ranges[pagesUnder(address, size)]++
}

// UnblockSwaps undoes one BlockSwaps, and makes the releases that it had put off.
func (s *Space) UnblockSwaps(address, size uintptr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := pagesUnder(address, size)
	if s.blocked.ranges[r]--; s.blocked.ranges[r] <= 0 {
		delete(s.blocked.ranges, r)
	}
	_ = s.unshareIdle(r) // What stays shared is being retried.
}

// ForbidSwaps refuses every later swap, for this reason.
func (s *Space) ForbidSwaps(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocked.everywhere = reason
}

func (b *blockedRanges) check(r vma.Range) error {
	for blocked := range b.ranges {
		if shared := r.Clip(blocked); shared.Size() > 0 {
			return fmt.Errorf("%w: a window of the host MPI's lies on %v; take the memory from MPI_Alloc_mem", ErrBusy, shared)
		}
	}
	return b.everywhere
}
