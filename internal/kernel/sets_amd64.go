//go:build !noasm

package kernel

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/shmrma/shmrma/arch/amd64"
)

// Sets returns the sets built for this architecture, best first.
func Sets() []Set {
	return []Set{
		// On these Xeons, one core's non-temporal stores are slower than prefetched ordinary ones.
		{"skylake", cpuid.CPU.VendorID == cpuid.Intel && cpuid.CPU.Family == 6 && cpuid.CPU.Model == 85 && cpuid.CPU.Supports(cpuid.AVX2), amd64.Skylake()},
		{"avx512", cpuid.CPU.Supports(cpuid.AVX2, cpuid.BMI2, cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL), amd64.AVX512()},
		{"avx2", cpuid.CPU.Supports(cpuid.AVX2), amd64.AVX2()},
		{"amd64", true, amd64.Base()},
	}
}
