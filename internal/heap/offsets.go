package heap

import (
	"slices"
	"sort"
)

// offsets holds the free spans of a segment. They ascend, none adjoin, and the last has no end.
type offsets []span

func allOffsets() offsets { return offsets{{0, 1 << 63}} }

// take returns the lowest span that fits, so that the segment stays short.
func (o *offsets) take(size, alignment uint64) span {
	index := slices.IndexFunc(*o, func(free span) bool { return roundUp(free.start, alignment)+size <= free.end })
	free := (*o)[index]
	start := roundUp(free.start, alignment)
	rest := []span{{free.start, start}, {start + size, free.end}}
	*o = slices.Replace(*o, index, index+1, slices.DeleteFunc(rest, func(s span) bool { return s.size() == 0 })...)
	return span{start, start + size}
}

func (o *offsets) giveBack(s span) {
	free := *o
	from := sort.Search(len(free), func(i int) bool { return free[i].end >= s.start })
	to := from
	for ; to < len(free) && free[to].start <= s.end; to++ {
		s = span{min(s.start, free[to].start), max(s.end, free[to].end)}
	}
	*o = slices.Replace(free, from, to, s)
}
