// Package syncblock is the shared memory by which a window's ranks synchronise: each one's lock, its counters
// for fences, post/start/complete/wait and notifications, and the order in which a barrier visits those.
package syncblock

import (
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/wait"
)

// Control starts one rank's block of shared memory for one window. A Line for each
// rank of the window follows it, and then one for each notification counter.
type Control struct {
	Lock    Lock
	_       [arch.LineSize - unsafe.Sizeof(Lock{})]byte
	Regions region.Table
}

// Signal picks a counter of a Line.
type Signal uint8

// The signals. Each of the first three has a single raiser.
const (
	Arrived   Signal = iota // by the Line's rank, once in each barrier if the schedule says so
	Posted                  // this rank has posted for the Line's, or the reverse if that one is on another node
	Completed               // the Line's rank has ended its access to this one
	Notified                // by any rank, in a notification's Line
	Signals
)

// Line is a cache line of counters.
type Line struct {
	Counters [Signals]wait.Counter
	_        [arch.LineSize - uintptr(Signals)*unsafe.Sizeof(wait.Counter{})]byte
}

// ControlSize returns the bytes in a block with the given number of Lines.
func ControlSize(lines int) int {
	return int(unsafe.Sizeof(Control{})) + lines*int(unsafe.Sizeof(Line{}))
}

// Counter returns one counter of the block. The caller checks line.
func (c *Control) Counter(line int, signal Signal) *wait.Counter {
	return &(*Line)(unsafe.Add(unsafe.Pointer(c), ControlSize(line))).Counters[signal]
}
