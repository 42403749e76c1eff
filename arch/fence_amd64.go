package arch

import "sync/atomic"

// A locked instruction on the stack orders as much as MFENCE, and is cheaper.
func fence() {
	var word uint32
	atomic.AddUint32(&word, 0)
}

func fenceLoads() {}
