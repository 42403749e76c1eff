//go:build !noasm

package kernel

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
