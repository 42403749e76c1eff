//go:build noasm

package arch

import "sync/atomic"

// Earlier accesses precede a release, which precedes a later acquire, which
// precedes all that follows.
func fence() {
	var word uint32
	atomic.StoreUint32(&word, 0)
	atomic.LoadUint32(&word)
}

func fenceLoads() { fence() }
