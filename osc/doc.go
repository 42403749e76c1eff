// Package osc is MPI 4.1's one-sided communication, for Go: each rank puts memory
// into a window, and the others put, get and atomically update it without its help.
//
//	win, err := osc.AllocateOf[float64](world, 100)
//	if err != nil {
//		return err
//	}
//	defer win.Close() // on an error or a panic, tells the peers and waits for none
//	... win.Fence(), win.Put(values, rank, index), win.Fence(), win.Local() ...
//	return win.Free()
//
// A [WindowOf] holds numbers, or any struct or array without pointers; [FieldOf] gives
// atomic access to a part of those. The untyped [Window] that it embeds, and the
// functions that take one, also serve dynamic windows, mixed types and layouts.
//
// Every window is a shared-memory window. [WindowOf.SharedQuery] returns a slice of a
// node-mate's memory, whether [AllocateOf] made it or the program did.
//
// # Epochs
//
// An operation needs an access epoch to its target, opened by [Window.Fence],
// [Window.Start], [Window.Lock] or [Window.LockAll]. It is complete, at both ends, once
// that epoch is closed or flushed. Data that an operation sends may be reused as
// soon as the call returns. The memory model is MPI's unified one: operations work
// on the very bytes that the owner loads and stores.
//
// # Atomicity
//
// Accumulates, fetch-and-op and compare-and-swap are atomic by element against each
// other, whatever their operations and routes. One origin's accumulates to the same
// element take effect in order. They are not atomic against puts, gets, plain
// accesses or sync/atomic.
//
// # Errors
//
// A call with a bad rank, range, type or epoch returns an error and changes no
// memory. One range check comes late: an access to a dynamic window on another node
// is checked there, and reported by the next flush or by the end of the epoch.
//
// When a rank dies or its link is cut, waits, locks and flushes on its windows fail
// with a [*PeerError]. [Window.Free] still works, and leaves the rank's own data intact.
//
// All calls are safe from many goroutines. As in MPI, epochs belong to the rank and
// not to a goroutine, so a lock does not keep out other goroutines of its holder.
package osc
