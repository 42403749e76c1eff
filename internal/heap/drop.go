package heap

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// DropPages takes the pages from start to end out of this process's page table.
// The next access finds them again, so it is harmless at any time.
func (m *Mapper) DropPages(start, end uint64) {
	unit := max(m.hugePage, 1)
	start, end = start&^(unit-1), roundUp(end, unit)
	mappings.RLock()
	defer mappings.RUnlock()
	for s, held := range m.mapped {
		offset, mapping := s.start, held.memory
		if from, to := max(start, offset), min(end, s.end); from < to {
			// The owner notices a failure. Before Linux 5.18, only mapping them afresh drops hugetlb pages.
			if unix.Madvise(mapping[from-offset:to-offset], unix.MADV_DONTNEED) != nil && m.hugePage != 0 {
				_, _ = unix.MmapPtr(m.segment.Fd(), int64(offset), unsafe.Pointer(&mapping[0]), uintptr(len(mapping)),
					unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE|unix.MAP_FIXED)
			}
		}
	}
}
