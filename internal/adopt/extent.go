package adopt

import (
	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/procself"
)

// WholeHugePages widens a range so that adopting it splits no transparent huge page.
func WholeHugePages(start, end uintptr) (uintptr, uintptr) {
	isHuge := func(page uintptr) bool { return len(hugeIn(vma.Range{Start: page, End: page + hugeSize})) > 0 }
	if page := start &^ (hugeSize - 1); page != start && isHuge(page) {
		start = page
	}
	if page := end &^ (hugeSize - 1); page != end && isHuge(page) {
		end = page + hugeSize
	}
	return start, end
}

// MostlyUntouched estimates whether less than an eighth of a range has memory of its
// own. Reading the rest costs none while it is private, but a segment has no zero page.
func MostlyUntouched(start, end uintptr) bool {
	const samples, hasMemory = 64, procself.PageSwapped | procself.PageOfFile | procself.PageExclusive
	pagemap, err := procself.OpenPagemap()
	if err != nil {
		return false
	}
	defer pagemap.Close()
	touched := 0
	for i := range uintptr(samples) {
		if entry, err := pagemap.Entry(start + (end-start)/samples*i); err != nil || entry&hasMemory != 0 {
			touched++
		}
	}
	return touched < samples/8
}
