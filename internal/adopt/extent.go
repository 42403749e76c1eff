package adopt

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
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
	const samples, swapped, shared, exclusive = 64, 1 << 62, 1 << 61, 1 << 56
	fd, err := unix.Open("/proc/thread-self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	touched := 0
	for i := range uintptr(samples) {
		var entry uint64
		page := (start + (end-start)/samples*i) / pageSize
		_, err := unix.Pread(fd, (*[8]byte)(unsafe.Pointer(&entry))[:], int64(page*8))
		if err != nil || entry&(swapped|shared|exclusive) != 0 {
			touched++
		}
	}
	return touched < samples/8
}
