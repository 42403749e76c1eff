package heap

import (
	"slices"
	"sort"
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/shm"
)

// An extent is a range of this process's addresses that a Mapper has mapped.
type extent struct {
	start, end uintptr
	segment    *shm.Segment
	offset     uint64
}

// extents holds those of all Mappers in order, so that Locate does not slow down as peers are added.
var extents struct {
	sync.RWMutex
	sorted []extent
}

func firstEndingAfter(address uintptr) int {
	return sort.Search(len(extents.sorted), func(i int) bool { return extents.sorted[i].end > address })
}

func addExtent(mapping []byte, segment *shm.Segment, offset uint64) {
	start := uintptr(unsafe.Pointer(&mapping[0]))
	extents.Lock()
	defer extents.Unlock()
	extents.sorted = slices.Insert(extents.sorted, firstEndingAfter(start), extent{start, start + uintptr(len(mapping)), segment, offset})
}

// Locate returns where the given memory lies, or a nil segment unless a Mapper has mapped all of it.
func Locate(address uintptr, size int) (segment *shm.Segment, offset uint64) {
	extents.RLock()
	defer extents.RUnlock()
	if i := firstEndingAfter(address); i < len(extents.sorted) {
		if e := extents.sorted[i]; e.start <= address && uintptr(size) <= e.end-address {
			return e.segment, e.offset + uint64(address-e.start)
		}
	}
	return nil, 0
}
