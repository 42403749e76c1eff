package route

import (
	"maps"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/wait"
)

const (
	// Above this size, a mapping would have saved only about half of a copy route's time.
	largeTransfer = 4 << 10
	// samplePeriod is how much lost time is laid to one operation, as by a profiler.
	samplePeriod = 100 * time.Microsecond
	maxBlocks    = 1 << 15
)

// A meter finds the memory of a target that is worth adopting.
//
// Each aligned block of a power of two bytes has a debt: the time that a mapping would
// have saved this origin there. The largest block whose debt reaches the cost of adopting
// and releasing it is asked for. Waiting that long loses at most half against the better of
// adopting it at once and never. A hot spot pays for a small block first, and traffic
// that is spread evenly pays first for the largest, which needs the overhead only once.
// Larger blocks keep their debts, so under a moving spot the requests grow.
type meter struct {
	unsampled atomic.Int64 // nanoseconds

	mu     sync.Mutex
	unpaid time.Duration // lost since the last request
	first  time.Duration // the clock at the first sample
	debts  map[block]time.Duration
}

type block struct {
	region     *uint64 // these two tell one attachment from all others
	generation uint64
	shift      int
	index      uint64
}

// count adds the time of a copy, for several like it, but not all of it
// if it is so long that the thread must have been off its core.
func (m *meter) count(since time.Duration, size, copies int) (due bool) {
	const slowestByte = 100 * time.Nanosecond
	lost := min((wait.Clock()-since)*time.Duration(copies), samplePeriod+time.Duration(size)*slowestByte)
	if size > largeTransfer {
		lost /= 2
	}
	return m.unsampled.Add(int64(lost)) >= int64(samplePeriod)
}

// A sample is lost time, and the operation to which it is laid.
type sample struct {
	region    *region.Region
	span      region.Range
	straddles bool // adopted and private parts
	lost, now time.Duration
}

// charge returns the range that has now paid for its adoption, or an empty one.
func (m *meter) charge(s sample, perMiB time.Duration) (hot region.Range) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.debts == nil {
		m.debts, m.first = map[block]time.Duration{}, s.now
	}
	m.forgetSmallDebts()
	blockOf := func(shift int) block {
		return block{s.region.Current, s.region.Generation, shift, s.span.Start >> shift}
	}
	// Smaller blocks than this would all stand for the same range: the span.
	least := max(region.PartShift, bits.Len(uint(s.span.Size()))-3)
	paid := 0
	for shift, whole := least, false; !whole && shift < 63; shift++ {
		b := blockOf(shift)
		r := s.region.Parts(region.Range{Start: b.index << shift, End: max((b.index+1)<<shift, s.span.End)})
		before, cost := m.debts[b], region.AdoptionCost(perMiB, r.Size())
		// Parts must not slow what a whole adoption would have served. So it is enough that an
		// operation across them repeats, in a window that has been in use for as long as the cost.
		repeats := s.straddles && shift == least && before > 0 && s.now-m.first >= cost
		if m.debts[b] = before + s.lost; before+s.lost >= cost || repeats {
			hot, paid = r, shift
		}
		whole = r == s.region.Range
	}
	if m.unpaid += s.lost; paid == 0 || m.unpaid < region.AdoptionOverhead {
		return region.Range{}
	}
	m.unpaid = 0
	delete(m.debts, blockOf(paid))
	return hot
}

func (m *meter) forgetSmallDebts() {
	if len(m.debts) < maxBlocks {
		return
	}
	for small := samplePeriod; len(m.debts) > maxBlocks/2; small *= 2 {
		maps.DeleteFunc(m.debts, func(_ block, debt time.Duration) bool { return debt < small })
	}
}
