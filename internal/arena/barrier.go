package arena

import (
	"sync"
	_ "unsafe" // for go:linkname

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/fault"
)

const (
	membarrierGlobalExpedited         = 1 << 1
	membarrierRegisterGlobalExpedited = 1 << 2
)

// JoinBarriers makes this process's threads subject to other processes' membarrier
// calls, and reports whether that works. If not, no arena that it visits may open a stripe.
var JoinBarriers = sync.OnceValue(func() bool {
	return membarrier(membarrierRegisterGlobalExpedited) == nil
})

func barrierEverywhere() error { return membarrier(membarrierGlobalExpedited) }

func membarrier(command uintptr) error {
	if _, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, command, 0, 0); errno != 0 {
		return fault.New(fault.ErrResources, "membarrier: %w", errno)
	}
	return nil
}

// The runtime keeps these two available to other modules; see go.dev/issue/67401.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()
