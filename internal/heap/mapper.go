package heap

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/shm"
)

const granule = 64 << 10 // whole pages on every supported kernel

// A tiling says how small ranges share mappings. A tile is mapped beyond its end, for those that start near it.
type tiling struct {
	size, mapped uint64
	mostIdle     int // bytes of mappings that nobody holds, which stay for the next window
}

// TileSpace is the address space that a tile of a heap takes.
const TileSpace = 5 << 20

var (
	// A process maps some of the heap of every node-mate that it meets.
	heapTiling = tiling{size: 4 << 20, mapped: TileSpace, mostIdle: 4 * TileSpace}
	// An operation that spans attachments is fastest if they lie in one mapping.
	wideTiling = tiling{size: 16 << 20, mapped: 20 << 20, mostIdle: 40 << 20}
)

// Mapper maps ranges of a sparse segment on demand. Small ones share tiles, so a
// new window usually costs no system call. A large one takes its own size.
type Mapper struct {
	segment  *shm.Segment
	tiling   tiling
	hugePage uint64 // the size of a hugetlb segment's pages, or zero

	mapped    map[span]*Mapping
	idle      []*Mapping // oldest first
	idleBytes int
	closed    bool
}

// A span is a range of offsets.
type span struct{ start, end uint64 }

func (s span) size() uint64 { return s.end - s.start }

func roundUp(n, powerOfTwo uint64) uint64 { return (n + powerOfTwo - 1) &^ (powerOfTwo - 1) }

// NewMapper takes over segment.
func NewMapper(segment *shm.Segment) *Mapper { return newMapper(segment, wideTiling) }

// NewHeapMapper is NewMapper for the segment of a Heap.
func NewHeapMapper(segment *shm.Segment) *Mapper { return newMapper(segment, heapTiling) }

func newMapper(segment *shm.Segment, t tiling) *Mapper {
	m := &Mapper{segment: segment, tiling: t, mapped: map[span]*Mapping{}}
	var system unix.Statfs_t
	if unix.Fstatfs(segment.Fd(), &system) == nil && system.Type == unix.HUGETLBFS_MAGIC {
		m.hugePage = uint64(system.Bsize)
	}
	return m
}

// Segment returns the segment that m maps.
func (m *Mapper) Segment() *shm.Segment { return m.segment }

// Close closes the segment and unmaps it, except that a held mapping stays until it is released.
func (m *Mapper) Close() {
	mappings.Lock()
	defer mappings.Unlock()
	m.closed = true
	m.trimIdle(0)
	for _, mapping := range m.mapped {
		if mapping.lasting {
			m.remove(mapping)
		}
	}
	m.segment.Close()
}

// Map returns the local address of the size bytes at offset, until Close.
// It is for the engine's own structures, which a late reader must find mapped.
func (m *Mapper) Map(offset uint64, size int) (unsafe.Pointer, error) {
	mapping, err := m.hold(m.around(offset, size), true)
	if err != nil {
		return nil, err
	}
	return mapping.At(offset), nil
}

// Hold returns a mapping of the size bytes at offset, which the caller releases.
func (m *Mapper) Hold(offset uint64, size int) (*Mapping, error) {
	if guarded() {
		return m.hold(m.exactly(offset, size), false)
	}
	return m.hold(m.around(offset, size), false)
}

func (m *Mapper) around(offset uint64, size int) span {
	start := offset &^ (m.tiling.size - 1)
	if tile := (span{start, start + m.tiling.mapped}); m.hugePage == 0 && offset+uint64(size) <= tile.end {
		return tile
	}
	return m.exactly(offset, size)
}

func (m *Mapper) exactly(offset uint64, size int) span {
	unit := max(granule, m.hugePage)
	return span{offset &^ (unit - 1), roundUp(offset+uint64(max(size, 1)), unit)}
}

func (m *Mapper) hold(s span, lasting bool) (*Mapping, error) {
	mappings.RLock()
	mapping := m.mapped[s]
	ready := mapping != nil && mapping.lasting
	mappings.RUnlock()
	if ready {
		return mapping, nil
	}
	mappings.Lock()
	defer mappings.Unlock()
	if m.closed {
		return nil, rmaerr.New(rmaerr.ErrPeerLost, "the owner of this memory has ended")
	}
	if mapping = m.mapped[s]; mapping == nil {
		memory, err := mapWithRoom(s.size(), func() ([]byte, error) { return m.mapSpan(s) })
		if err != nil {
			return nil, err
		}
		mapping = &Mapping{memory: memory, offset: s.start, segment: m.segment, mapper: m}
		m.mapped[s] = mapping
		mapping.list()
	} else if index := slices.Index(m.idle, mapping); index >= 0 {
		m.idle, m.idleBytes = slices.Delete(m.idle, index, index+1), m.idleBytes-len(mapping.memory)
	}
	mapping.holders++
	mapping.lasting = mapping.lasting || lasting
	return mapping, nil
}

// mapSpan reserves no huge pages. That is the owner's business.
func (m *Mapper) mapSpan(s span) ([]byte, error) {
	if m.hugePage == 0 {
		return m.segment.Map(int64(s.start), int(s.size()))
	}
	return unix.Mmap(m.segment.Fd(), int64(s.start), int(s.size()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE)
}

// The rest needs the lock.

// retire takes a mapping whose last holder has released it.
func (m *Mapper) retire(mapping *Mapping) {
	if m.closed || len(mapping.memory) > m.tiling.mostIdle || guarded() {
		m.remove(mapping)
		return
	}
	m.idle, m.idleBytes = append(m.idle, mapping), m.idleBytes+len(mapping.memory)
	m.trimIdle(m.tiling.mostIdle)
}

func (m *Mapper) trimIdle(most int) {
	for m.idleBytes > most {
		oldest := m.idle[0]
		m.idle, m.idleBytes = slices.Delete(m.idle, 0, 1), m.idleBytes-len(oldest.memory)
		m.remove(oldest)
	}
}

func (m *Mapper) remove(mapping *Mapping) {
	delete(m.mapped, span{mapping.offset, mapping.offset + uint64(len(mapping.memory))})
	mapping.unmap()
}
