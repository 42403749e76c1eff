//go:build noasm

package arch

import "unsafe"

// Sets returns the sets built for this architecture: none, with the noasm tag.
func Sets() []Set { return nil }

const noKernels = "arch: a build with the noasm tag has no kernels to call"

func call(Kernel, unsafe.Pointer, unsafe.Pointer, int, int, int) { panic(noKernels) }
func exchange(Kernel, unsafe.Pointer, uint64, uint64) uint64     { panic(noKernels) }
func defaultStreamCutoff() int                                   { return 4 << 20 }
func pause()                                                     {}
func await(*uint32, uint32)                                      {}
