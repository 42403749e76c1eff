package route

import (
	"maps"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/region"
)

const (
	// adoptionOverhead is two freezes and a request, whatever the size.
	adoptionOverhead = 2 * time.Millisecond
	// Above this size, a mapping would have saved only about half of a copy route's time.
	largeTransfer = 4 << 10
	// samplePeriod is how much lost time is laid to one operation, as by a profiler.
	samplePeriod = 100 * time.Microsecond
	maxBlocks    = 1 << 15
)

// heat finds the memory of a target that is worth adopting.
//
// Each aligned block of a power of two bytes has a debt: the time that a mapping would
// have saved this origin there. The largest block whose debt reaches the cost of adopting
// and releasing it is asked for. Waiting that long loses at most half against the better of
// adopting it at once and never. A hot spot pays for a small block first, and traffic
// that is spread evenly pays first for the largest, which needs the overhead only once.
// Larger blocks keep their debts, so under a moving spot the requests grow.
type heat struct {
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

var started = time.Now()

// clock reads one clock, where time.Now reads two.
func clock() time.Duration { return time.Since(started) }

// AdoptionCost estimates the time to adopt and release a range.
func AdoptionCost(perMiB time.Duration, size int) time.Duration {
	return adoptionOverhead + time.Duration(min(float64(perMiB)*float64(size)/(1<<20), 1<<62))
}

// lose counts the time of a copy, for several like it, but not all of it
// if it is so long that the thread must have been off its core.
func (h *heat) lose(since time.Duration, size, copies int) (due bool) {
	const slowestByte = 100 * time.Nanosecond
	lost := min((clock()-since)*time.Duration(copies), samplePeriod+time.Duration(size)*slowestByte)
	if size > largeTransfer {
		lost /= 2
	}
	return h.unsampled.Add(int64(lost)) >= int64(samplePeriod)
}

// A sample is lost time, and the operation to which it is laid.
type sample struct {
	region    *region.Region
	span      region.Range
	straddles bool // adopted and private parts
	lost, now time.Duration
}

// charge returns the range that has now paid for its adoption, or an empty one.
func (h *heat) charge(s sample, perMiB time.Duration) (hot region.Range) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.debts == nil {
		h.debts, h.first = map[block]time.Duration{}, s.now
	}
	h.forgetSmallDebts()
	blockOf := func(shift int) block {
		return block{s.region.Current, s.region.Generation, shift, s.span.Start >> shift}
	}
	// Smaller blocks than this would all stand for the same range: the span.
	least := max(region.PartShift, bits.Len(uint(s.span.Size()))-3)
	paid := 0
	for shift, whole := least, false; !whole && shift < 63; shift++ {
		b := blockOf(shift)
		r := s.region.Parts(region.Range{Start: b.index << shift, End: max((b.index+1)<<shift, s.span.End)})
		before, cost := h.debts[b], AdoptionCost(perMiB, r.Size())
		// Parts must not slow what a whole adoption would have served. So it is enough that an
		// operation across them repeats, in a window that has been in use for as long as the cost.
		repeats := s.straddles && shift == least && before > 0 && s.now-h.first >= cost
		if h.debts[b] = before + s.lost; before+s.lost >= cost || repeats {
			hot, paid = r, shift
		}
		whole = r == s.region.Range
	}
	if h.unpaid += s.lost; paid == 0 || h.unpaid < adoptionOverhead {
		return region.Range{}
	}
	h.unpaid = 0
	delete(h.debts, blockOf(paid))
	return hot
}

func (h *heat) forgetSmallDebts() {
	if len(h.debts) < maxBlocks {
		return
	}
	for small := samplePeriod; len(h.debts) > maxBlocks/2; small *= 2 {
		maps.DeleteFunc(h.debts, func(_ block, debt time.Duration) bool { return debt < small })
	}
}
