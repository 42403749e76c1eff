//go:build !noasm

package arch

import "github.com/klauspost/cpuid/v2"

// Source and destination must share the last cache with the rest of the
// program. The upper limit is for processors that report a whole socket's.
func defaultStreamCutoff() int { return min(max(cpuid.CPU.Cache.L3/3, 4<<20), 16<<20) }

func await(*uint32, uint32) { pause() }

func pause()
