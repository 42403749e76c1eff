package heap

import (
	"math/bits"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/shm"
)

// smallestTile is the log2 of the least address space that one mapping serves.
const smallestTile = 24

// Mapper maps ranges of a sparse segment on demand, and keeps the mappings for the
// life of the process. An address that it returned therefore never faults or
// changes meaning, and a new window usually costs no system call.
//
// A range is served by the tile of the next power of two in which it starts. A
// mapping covers two tiles, so it holds any range that starts in the first.
type Mapper struct {
	segment   *shm.Segment
	hugeShift int // the log2 of a hugetlb segment's page size, or zero
	mu        sync.RWMutex
	tiles     map[tile][]byte
}

type tile struct {
	shift uint
	index uint64
}

// NewMapper takes over segment.
func NewMapper(segment *shm.Segment) *Mapper {
	m := &Mapper{segment: segment, tiles: map[tile][]byte{}}
	var system unix.Statfs_t
	if unix.Fstatfs(segment.Fd(), &system) == nil && system.Type == unix.HUGETLBFS_MAGIC {
		m.hugeShift = bits.TrailingZeros64(uint64(system.Bsize))
	}
	return m
}

// Segment returns the segment that m maps.
func (m *Mapper) Segment() *shm.Segment { return m.segment }

// Map returns the local address of the size bytes at offset.
func (m *Mapper) Map(offset uint64, size int) (unsafe.Pointer, error) {
	shift := uint(max(smallestTile, m.hugeShift, bits.Len(uint(max(size, 1)-1))))
	key := tile{shift, offset >> shift}
	m.mu.RLock()
	mapping := m.tiles[key]
	m.mu.RUnlock()
	if mapping == nil {
		var err error
		if mapping, err = m.add(key); err != nil {
			return nil, fault.New(fault.ErrResources, "mapping %d bytes of shared memory: %w", size, err)
		}
	}
	return unsafe.Pointer(&mapping[offset-key.index<<shift]), nil
}

func (m *Mapper) add(key tile) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mapping := m.tiles[key]; mapping != nil {
		return mapping, nil
	}
	mapping, err := m.mapTiles(int64(key.index<<key.shift), 2<<key.shift)
	if err == nil {
		m.tiles[key] = mapping
		addExtent(mapping, m.segment, key.index<<key.shift)
	}
	return mapping, err
}

// mapTiles reserves no huge pages. That is the owner's business, and tiles are mostly holes.
func (m *Mapper) mapTiles(offset int64, length int) ([]byte, error) {
	if m.hugeShift == 0 {
		return m.segment.Map(offset, length)
	}
	return unix.Mmap(m.segment.Fd(), offset, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE)
}
