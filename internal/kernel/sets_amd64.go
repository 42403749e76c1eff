//go:build !noasm

package kernel

import (
	"github.com/klauspost/cpuid/v2"

	_ "github.com/shmrma/shmrma/arch/amd64" // fills the catalog
	"github.com/shmrma/shmrma/internal/kernel/catalog"
)

// Sets returns the sets built for this architecture, best first.
func Sets() []Set {
	avx512 := cpuid.CPU.Supports(cpuid.AVX2, cpuid.BMI2, cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL)
	return []Set{
		// On these Xeons, one core's non-temporal stores are slower than prefetched ordinary ones.
		{"skylake", cpuid.CPU.VendorID == cpuid.Intel && cpuid.CPU.Family == 6 && cpuid.CPU.Model == 85 && cpuid.CPU.Supports(cpuid.AVX2), catalog.Sets["Skylake"]},
		// These copy fastest by whole lines within the first cache, and by REP MOVSB beyond it.
		{"zen5", cpuid.CPU.VendorID == cpuid.AMD && cpuid.CPU.Family == 26 && avx512, catalog.Sets["Zen5"]},
		{"avx512", avx512, catalog.Sets["AVX512"]},
		{"avx2", cpuid.CPU.Supports(cpuid.AVX2), catalog.Sets["AVX2"]},
		{"amd64", true, catalog.Sets["Base"]},
	}
}
