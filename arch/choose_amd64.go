//go:build !noasm

package arch

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/shmrma/shmrma/arch/amd64"
)

// Sets returns the sets built for this architecture, best first.
func Sets() []Set {
	return []Set{
		{"avx512", cpuid.CPU.Supports(cpuid.AVX2, cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL), amd64.AVX512()},
		{"avx2", cpuid.CPU.Supports(cpuid.AVX2), amd64.AVX2()},
		{"amd64", true, amd64.Base()},
	}
}

// Source and destination must share the last cache with the rest of the
// program. The upper limit is for processors that report a whole socket's.
func defaultStreamCutoff() int { return min(max(cpuid.CPU.Cache.L3/3, 4<<20), 16<<20) }

func await(*uint32, uint32) { pause() }
