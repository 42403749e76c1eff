//go:build !noasm

package kernel

import (
	"github.com/klauspost/cpuid/v2"

	_ "github.com/shmrma/shmrma/arch/arm64" // fills the catalog
	"github.com/shmrma/shmrma/internal/kernel/catalog"
)

// Sets returns the sets built for this architecture, best first.
func Sets() []Set {
	return []Set{
		{"sve", cpuid.CPU.Supports(cpuid.SVE), catalog.Sets["SVE"]},
		{"lse", cpuid.CPU.Supports(cpuid.ATOMICS), catalog.Sets["LSE"]},
		{"arm64", true, catalog.Sets["Base"]},
	}
}
