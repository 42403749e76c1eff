package freeze

import "golang.org/x/sys/unix"

// A Stopper lends the freeze's way of stopping threads to a helper of the caller's own,
// which shares our memory and descriptors and may trace us. No swap runs until Close.
type Stopper struct {
	// Routine is a C function, void (long except), for that helper. It stops all
	// threads but one. A signal handler without SA_RESTART ends its wait for the
	// slow ones, which stop before their next instruction. The helper calls it
	// again with 0 just before it exits, which lets the threads go.
	Routine uintptr
	// Descriptor is open until Close.
	Descriptor int
}

// NewStopper waits for any freeze to end.
func NewStopper() (*Stopper, error) {
	orders.Lock()
	if err := prepareOrders(); err != nil {
		orders.Unlock()
		return nil, err
	}
	orders.way, orders.goCalls = byTracing, goCalls()
	orders.work.notes.begin()
	return &Stopper{stopperAddress(), orders.tasks}, nil
}

// Close must follow the helper's end.
func (s *Stopper) Close() {
	unix.Close(s.Descriptor)
	orders.Unlock()
}

var _ = stopperMain // Only assembly calls it.

//go:nosplit
//go:norace
func stopperMain(except uintptr) {
	if except == 0 {
		orders.work.yieldToSignals()
		return
	}
	orders.caller = except
	_ = stopAll(orders.work) // A fork cannot be refused.
}

// stopperAddress returns a C function that calls stopperMain.
func stopperAddress() uintptr
