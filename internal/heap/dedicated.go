package heap

// A segment cannot shrink. So a large block is alone in one, which goes when the block is freed.

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/shm"
)

// smallestDedicated is a size whose page faults dwarf a peer's fetching of one more descriptor.
const smallestDedicated = 32 << 20

// DedicatedName labels a dedicated segment in /proc.
const DedicatedName = "shmrma-block"

// An offset in a dedicated segment has its holder's descriptor above these bits, or zero if that does not fit.
const dedicatedOffsetBits = 44

// SplitDedicated returns the parts of an offset that Locate gave for a dedicated segment.
func SplitDedicated(located uint64) (descriptor int, offset uint64) {
	return int(located >> dedicatedOffsetBits), located & (1<<dedicatedOffsetBits - 1)
}

// dedicatedDescriptors counts those that are open, of this process's segments and of its peers'.
var dedicatedDescriptors atomic.Int64

// mostDedicatedDescriptors keeps descriptors from growing with windows.
func mostDedicatedDescriptors() int64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // A failure allows none.
	return int64(min(limit.Cur/16, 64))
}

func (h *Heap) allocDedicated(size int) (Block, error) {
	// An empty region after the last byte has an address too.
	whole := roundUp(uint64(size)+1, granule)
	segment, err := shm.Create(DedicatedName, int64(size))
	if err != nil {
		return Block{}, rmaerr.New(rmaerr.ErrResources, "allocating %d bytes of shared memory: %w", size, err)
	}
	mapping, err := mapDedicated(segment, whole, true)
	if err != nil {
		return Block{}, err
	}
	h.preferHomeNode(segment, span{0, whole})
	return Block{Pointer: mapping.At(0), Size: size, mapping: mapping}, nil
}

// MapDedicated takes over a peer's dedicated segment, and maps all of it for one holder.
// The descriptor is kept, for passing the memory on, only while there are plenty.
func MapDedicated(segment *shm.Segment) (*Mapping, error) {
	size, err := segment.Size()
	if err != nil {
		segment.Close()
		return nil, err
	}
	return mapDedicated(segment, roundUp(uint64(size)+1, granule), dedicatedDescriptors.Load() < mostDedicatedDescriptors()/2)
}

func mapDedicated(segment *shm.Segment, size uint64, keepDescriptor bool) (*Mapping, error) {
	mappings.Lock()
	defer mappings.Unlock()
	memory, err := mapWithRoom(size, func() ([]byte, error) { return segment.Map(0, int(size)) })
	if err != nil {
		segment.Close()
		return nil, err
	}
	m := &Mapping{memory: memory, holders: 1}
	if keepDescriptor {
		m.segment = segment
		if fd := uint64(segment.Fd()); fd < 1<<(64-dedicatedOffsetBits) {
			m.offset = fd << dedicatedOffsetBits
		}
		dedicatedDescriptors.Add(1)
	} else {
		segment.Close()
	}
	m.list()
	return m, nil
}

// Dedicated reports whether m is all of a segment that is closed with m's last release.
func (m *Mapping) Dedicated() bool { return m.mapper == nil }

// HoldAgain adds a holder to a dedicated mapping, unless it has ended.
func (m *Mapping) HoldAgain() bool {
	mappings.Lock()
	defer mappings.Unlock()
	if m.holders == 0 {
		return false
	}
	m.holders++
	return true
}

// AtEnd has f called before a dedicated mapping's segment is closed. The caller holds m.
func (m *Mapping) AtEnd(f func()) {
	mappings.Lock()
	defer mappings.Unlock()
	m.atEnd = append(m.atEnd, f)
}

func (m *Mapping) closeDedicated() {
	for _, f := range m.atEnd {
		f()
	}
	if m.segment != nil {
		m.segment.Close()
		dedicatedDescriptors.Add(-1)
	}
}
