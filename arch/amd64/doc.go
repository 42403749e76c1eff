// Package amd64 holds the x86-64 kernels, by the names and in the calling
// convention that internal/kernel describes. Programs use them through arch.
package amd64

//go:generate go run ./internal/generate
