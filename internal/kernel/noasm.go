//go:build noasm

package kernel

import "unsafe"

// Sets returns the sets built for this architecture: none, with the noasm tag.
func Sets() []Set { return nil }

const noKernels = "kernel: a build with the noasm tag has none to call"

func call(Func, unsafe.Pointer, unsafe.Pointer, int)                      { panic(noKernels) }
func callRows(Func, unsafe.Pointer, unsafe.Pointer, int, int, int, int)   { panic(noKernels) }
func callList(Func, unsafe.Pointer, unsafe.Pointer, int, int, *int, *int) { panic(noKernels) }
func exchange(Func, unsafe.Pointer, uint64, uint64) uint64                { panic(noKernels) }
