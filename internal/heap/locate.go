package heap

import "sort"

func firstEndingAfter(address uintptr) int {
	return sort.Search(len(mappings.byAddress), func(i int) bool { return mappings.byAddress[i].end() > address })
}

// Locate returns the Mapping that has all the given memory, or nil, and the memory's offset in the segment.
func Locate(address uintptr, size int) (m *Mapping, offset uint64) {
	mappings.RLock()
	defer mappings.RUnlock()
	if i := firstEndingAfter(address); i < len(mappings.byAddress) {
		if m := mappings.byAddress[i]; m.start() <= address && uintptr(size) <= m.end()-address {
			return m, m.offset + uint64(address-m.start())
		}
	}
	return nil, 0
}
