// Package fragile runs accesses to memory that may be unmapped or read-only, and survives their faults.
package fragile

import (
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/stack"
)

// Underway counts such accesses if it is set, at start-up. Inside a C program it
// tells the handler whether a fault may be Go's; all others are the program's.
var Underway *atomic.Int32

// Try runs access, and reports whether a fault has ended it. Other panics pass through.
func Try(access func()) (faulted bool) {
	if Underway != nil {
		stack.ReserveForSignal()
		Underway.Add(1)
		defer Underway.Add(-1)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			// The runtime reports an address in the first page as a nil pointer, without the address.
			if failure, ok := cause.(runtime.Error); !ok || !strings.Contains(failure.Error(), "invalid memory address") {
				panic(cause)
			}
			faulted = true
		}
	}()
	access()
	return false
}
