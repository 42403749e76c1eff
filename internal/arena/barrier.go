package arena

import (
	"sync"
	"sync/atomic"
	_ "unsafe" // for go:linkname

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

const (
	membarrierGlobalExpedited         = 1 << 1
	membarrierRegisterGlobalExpedited = 1 << 2
)

// JoinBarriers makes this process's threads subject to other processes' membarrier
// calls, and reports whether that works. Until then, no arena of which it is a client may open a
// stripe. The first call waits for every core to pass through the scheduler: tens of milliseconds.
var JoinBarriers = sync.OnceValue(func() bool {
	joined.Store(membarrier(membarrierRegisterGlobalExpedited) == nil)
	return joined.Load()
})

var joined atomic.Bool

// HasJoinedBarriers reports whether JoinBarriers has succeeded yet.
func HasJoinedBarriers() bool { return joined.Load() }

// Reopen undoes any KeepShut for a client that has since joined the barriers, or died.
func (a *Arena) Reopen(id uint32) {
	if atomic.SwapUint32(&a.state(id).keepsShut, 0) != 0 {
		atomic.AddUint32(&a.KeepShut, ^uint32(0))
	}
}

func barrierEverywhere() error { return membarrier(membarrierGlobalExpedited) }

func membarrier(command uintptr) error {
	if _, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, command, 0, 0); errno != 0 {
		return rmaerr.New(rmaerr.ErrResources, "membarrier: %w", errno)
	}
	return nil
}

// The runtime keeps these two available to other modules; see go.dev/issue/67401.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()
