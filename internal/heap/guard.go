package heap

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/settings"
)

// guarded reports SHMRMA_GUARD. A program's block then shares no mapping with
// another, and its addresses fault for good once that has been released.
var guarded = sync.OnceValue(func() bool {
	config, _ := settings.Load() // node.Start reports an error
	return config.Guard
})

// forbid replaces the mapping by a reservation, so that no later one gets its addresses.
func (m *Mapping) forbid() {
	// It fails only as unmapping would.
	_, _ = unix.MmapPtr(-1, 0, unsafe.Pointer(&m.memory[0]), uintptr(len(m.memory)),
		unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE|unix.MAP_FIXED)
}

// Guard makes this process's use of a block crash already, under SHMRMA_GUARD, when Free has to wait for peers.
func (b Block) Guard() {
	if guarded() && b.mapping != nil {
		_ = unix.Mprotect(b.mapping.memory, unix.PROT_NONE) // a whole mapping, so nothing is split
	}
}
