package osc

import (
	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/window"
)

// Errors of misuse match one of these, by [errors.Is].
var (
	ErrArgument = fault.ErrArgument // a size, option or counter is out of range, or a layout leaves its slice
	ErrRank     = fault.ErrRank     // the window has no such rank
	ErrRange    = fault.ErrRange    // the target has no such memory
	ErrType     = fault.ErrType     // a datatype is unusable, or the two sides do not match
	ErrOp       = fault.ErrOp       // the operation is not defined on the elements
	ErrEpoch    = fault.ErrEpoch    // the call does not fit the open epochs
	ErrFlavor   = fault.ErrFlavor   // the call needs another flavor of window
	ErrFreed    = fault.ErrFreed    // the window has been freed, or never existed
)

// Errors of circumstance match one of these.
var (
	ErrNotShared = window.ErrNotShared // there can be no pointer to that memory; operations still work
	ErrNoRoute   = fault.ErrNoRoute    // nothing that the settings allow reaches the rank
	ErrResources = fault.ErrResources  // memory or file descriptors have run out
	ErrProtocol  = fault.ErrProtocol   // the ranks run different versions of shmrma
	ErrPeerLost  = fault.ErrPeerLost   // a rank has ended, or its link is cut
)

// A PeerError names a lost process by its rank in the world. It matches [ErrPeerLost].
type PeerError = fault.PeerError
