// Package arm64 holds the SVE and atomic kernels, by the names and in the
// calling convention that internal/kernel describes. Programs use them through arch.
//
// Copies of 512 bytes or more, strided and listed copies, and reductions use SVE where there is
// any, and otherwise NEON. Complex products, pairs and 128-bit arithmetic have no kernel.
// The prefetch distances come from Fujitsu's manual of the A64FX microarchitecture, and the cut-offs
// are estimates. A wait on a word uses LDXR and WFE, which the kernel's event stream ends within 100 µs.
package arm64

//go:generate go run ./internal/generate
