package heap

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/shm"
)

// A Mapping is part of a segment in this process's address space. It stays while anyone holds it.
type Mapping struct {
	memory  []byte
	offset  uint64
	segment *shm.Segment // nil if its descriptor was not kept
	mapper  *Mapper      // nil if it is all of a dedicated segment

	holders int
	lasting bool // it stays until its Mapper is closed, so nobody counts its holders
	atEnd   []func()
}

// mappings guards all Mappings and Mappers.
var mappings struct {
	sync.RWMutex
	byAddress []*Mapping
}

func (m *Mapping) start() uintptr { return uintptr(unsafe.Pointer(&m.memory[0])) }
func (m *Mapping) end() uintptr   { return m.start() + uintptr(len(m.memory)) }

// At returns the local address of an offset in the segment.
func (m *Mapping) At(offset uint64) unsafe.Pointer {
	if m.Dedicated() {
		_, offset = SplitDedicated(offset)
		return unsafe.Pointer(&m.memory[offset])
	}
	return unsafe.Pointer(&m.memory[offset-m.offset])
}

// Segment returns the segment that m maps, or nil if this process has closed it.
func (m *Mapping) Segment() *shm.Segment { return m.segment }

// Lasting reports whether m stays until its Mapper is closed, so that Release may be left out.
func (m *Mapping) Lasting() bool {
	mappings.RLock()
	defer mappings.RUnlock()
	return m.lasting
}

// Release gives up one hold. A nil Mapping is ignored.
func (m *Mapping) Release() {
	if m == nil {
		return
	}
	mappings.Lock()
	m.holders--
	idle := m.holders == 0 && !m.lasting
	if idle && m.mapper != nil {
		m.mapper.retire(m)
	} else if idle {
		m.unmap()
	}
	mappings.Unlock()
	if idle && m.mapper == nil {
		m.closeDedicated()
	}
}

// list and unmap need the lock.

func (m *Mapping) list() {
	mappings.byAddress = slices.Insert(mappings.byAddress, firstEndingAfter(m.start()), m)
}

func (m *Mapping) unmap() {
	index := firstEndingAfter(m.start())
	mappings.byAddress = slices.Delete(mappings.byAddress, index, index+1)
	if guarded() {
		m.forbid()
		return
	}
	_ = shm.Unmap(m.memory) // It fails only if the program has split it and has no mapping to spare.
}
