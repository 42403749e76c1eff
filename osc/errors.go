package osc

import (
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/window"
)

// Errors of misuse match one of these, by [errors.Is].
var (
	ErrArgument = rmaerr.ErrArgument // a size, option or counter is out of range, or a layout leaves its slice
	ErrRank     = rmaerr.ErrRank     // the window has no such rank
	ErrRange    = rmaerr.ErrRange    // the target has no such memory
	ErrType     = rmaerr.ErrType     // a datatype is unusable, or the two sides do not match
	ErrOp       = rmaerr.ErrOp       // the operation is not defined on the elements; it and atomics.ErrOp match each other
	ErrEpoch    = rmaerr.ErrEpoch    // the call does not fit the open epochs
	ErrFlavor   = rmaerr.ErrFlavor   // the call needs another flavor of window
	ErrFreed    = rmaerr.ErrFreed    // the window has been freed, or never existed
)

// Errors of circumstance match one of these.
var (
	ErrNotShared = window.ErrNotShared // there can be no pointer to that memory; operations still work
	ErrNoRoute   = rmaerr.ErrNoRoute   // nothing that the settings allow reaches the rank
	ErrResources = rmaerr.ErrResources // memory or file descriptors have run out
	ErrProtocol  = rmaerr.ErrProtocol  // the ranks run different versions of shmrma
	ErrPeerLost  = rmaerr.ErrPeerLost  // a rank has ended, or its link is cut
)

// A PeerError names a lost process by its rank in the world. It matches [ErrPeerLost].
//
// Take it from an error with [errors.As] or [errors.AsType]. It is the same type as comm.PeerError:
//
//	type PeerError struct {
//		Rank  int   // in the world, or -1 for a process of another job
//		Cause error // how the loss showed
//	}
//
//	func (*PeerError) Error() string
//	func (*PeerError) Is(target error) bool
//	func (*PeerError) Unwrap() error // returns Cause
type PeerError = rmaerr.PeerError
