//go:build !noasm

package arch

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/shmrma/shmrma/arch/arm64"
)

// Sets returns the sets built for this architecture, best first.
func Sets() []Set {
	return []Set{
		{"sve", cpuid.CPU.Supports(cpuid.SVE), arm64.SVE()},
		{"lse", cpuid.CPU.Supports(cpuid.ATOMICS), arm64.LSE()},
		{"arm64", true, arm64.Base()},
	}
}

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
