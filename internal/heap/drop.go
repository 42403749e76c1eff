package heap

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// DropPages takes the pages from start to end out of this process's page table.
// The next access finds them again, so it is harmless at any time.
func (m *Mapper) DropPages(start, end uint64) {
	unit := uint64(1) << m.hugeShift
	start, end = start&^(unit-1), (end+unit-1)&^(unit-1)
	m.mu.RLock()
	defer m.mu.RUnlock()
	for key, mapping := range m.tiles {
		offset := key.index << key.shift
		if from, to := max(start, offset), min(end, offset+uint64(len(mapping))); from < to {
			// The owner notices a failure. Before Linux 5.18, only mapping them afresh drops hugetlb pages.
			if unix.Madvise(mapping[from-offset:to-offset], unix.MADV_DONTNEED) != nil && m.hugeShift != 0 {
				_, _ = unix.MmapPtr(m.segment.Fd(), int64(offset), unsafe.Pointer(&mapping[0]), uintptr(len(mapping)),
					unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE|unix.MAP_FIXED)
			}
		}
	}
}
