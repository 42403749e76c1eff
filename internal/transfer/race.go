//go:build race

package transfer

import "unsafe"

// RaceDetector reports a build with -race. Accesses for a peer are
// ordered with the program's by way of other processes, which
// the race detector cannot follow. So it must not see them, as it sees none by CMA.
const RaceDetector = true

//go:norace
func copyForPeer(dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, block, count int) {
	for i := range count {
		memmove(unsafe.Add(dst, i*dstStride), unsafe.Add(src, i*srcStride), uintptr(block))
	}
}

//go:linkname memmove runtime.memmove
func memmove(dst, src unsafe.Pointer, n uintptr)
