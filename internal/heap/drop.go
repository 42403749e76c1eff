package heap

import "golang.org/x/sys/unix"

// DropPages takes the pages from start to end out of this process's page table.
// The next access finds them again, so it is harmless at any time.
func (m *Mapper) DropPages(start, end uint64) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for key, mapping := range m.tiles {
		offset := key.index << key.shift
		if from, to := max(start, offset), min(end, offset+uint64(len(mapping))); from < to {
			_ = unix.Madvise(mapping[from-offset:to-offset], unix.MADV_DONTNEED) // The owner notices a failure.
		}
	}
}
