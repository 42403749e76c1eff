//go:build !noasm

package arch

import "github.com/klauspost/cpuid/v2"

// At this size source and destination fill the L2 cache of an A64FX core group.
func defaultStreamCutoff() int { return 4 << 20 }

// Only the kernel's event stream, which ticks every 100 µs, bounds a WFE.
var hasEventStream = cpuid.CPU.Supports(cpuid.EVTSTRM)

func await(word *uint32, old uint32) {
	if hasEventStream {
		awaitEvent(word, old)
	} else {
		pause()
	}
}

//go:noescape
func awaitEvent(word *uint32, old uint32)

func fence()

func fenceLoads()

func pause()
