package window

import (
	"runtime/debug"
	"unsafe"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/route"
)

// runErrand carries out a copy from the desk, if it lies in a live window. The origin
// repeats a refused one by CMA, which says what is wrong with it.
func runErrand(e arena.Errand) (data [arena.ErrandBytes]byte, ran bool) {
	if !registry.TryRLock() {
		return data, false
	}
	defer registry.RUnlock()
	w := registry.windows[e.Window]
	if w == nil {
		return data, false
	}
	if r, err := w.regions.Find(e.Address); err != nil || !r.Holds(e.Address, int(e.Size)) {
		return data, false
	}
	// A region need not be mapped, or writable.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { ran = recover() == nil }()
	copyErrand(&e)
	return e.Data, true
}

// The race detector cannot see the epoch that orders this with the owner's own accesses.
//
//go:norace
func copyErrand(e *arena.Errand) {
	memory := unsafe.Slice((*byte)(route.Pointer(uintptr(e.Address))), e.Size)
	if e.Write {
		copy(memory, e.Data[:])
	} else {
		copy(e.Data[:], memory)
	}
}
