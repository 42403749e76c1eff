//go:build !race

package transfer

import (
	"unsafe"

	"github.com/shmrma/shmrma/arch"
)

// RaceDetector reports a build with -race.
const RaceDetector = false

func copyForPeer(dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, block, count int) {
	if count == 1 {
		copy(unsafe.Slice((*byte)(dst), block), unsafe.Slice((*byte)(src), block))
	} else {
		arch.CopyStrided(dst, dstStride, src, srcStride, block, count)
	}
}
