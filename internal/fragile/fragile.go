// Package fragile marks accesses to memory that may be unmapped or read-only, so that a fault is a panic.
package fragile

import (
	"runtime/debug"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/stack"
)

// Underway counts such accesses if it is set, at start-up. Inside a C program it
// tells the handler whether a fault may be Go's; all others are the program's.
var Underway *atomic.Int32

// Begin starts an access: defer fragile.End(fragile.Begin()).
func Begin() (nested bool) {
	if Underway != nil {
		stack.ReserveForSignal()
		Underway.Add(1)
	}
	return debug.SetPanicOnFault(true)
}

// End takes the result of Begin.
func End(nested bool) {
	debug.SetPanicOnFault(nested)
	if Underway != nil {
		Underway.Add(-1)
	}
}
