// Package arm64 holds the SVE and atomic kernels, by the names and in the
// calling convention that internal/kernel describes. Programs use them through arch.
package arm64

//go:generate go run ./internal/generate
