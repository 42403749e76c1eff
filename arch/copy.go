package arch

import (
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/internal/kernel"
)

var (
	copyKernel, streamKernel, rowsKernel = kernel.Find("copy"), kernel.Find("stream"), kernel.Find("rows")

	streamCutoff atomic.Int64
)

// Name names the sets of kernels in use, such as "avx2+amd64", or is "portable".
func Name() string { return kernel.Name() }

func init() { SetStreamCutoff(0) }

// SetStreamCutoff sets the size from which Copy keeps the destination
// out of the cache. Zero or less restores the processor's default.
func SetStreamCutoff(bytes int) {
	if bytes <= 0 {
		bytes = defaultStreamCutoff()
	}
	streamCutoff.Store(int64(bytes))
}

// StreamCutoff returns the size from which Copy streams.
func StreamCutoff() int { return int(streamCutoff.Load()) }

// Copy copies n bytes. The ranges may overlap, and must hold no Go pointers.
func Copy(dst, src unsafe.Pointer, n int) {
	switch {
	case n == 8:
		*(*[8]byte)(dst) = *(*[8]byte)(src)
	case n < kernel.Cutoff || copyKernel == 0 || overlap(dst, src, n):
		copy(unsafe.Slice((*byte)(dst), n), unsafe.Slice((*byte)(src), n))
	case n >= StreamCutoff() && streamKernel != 0:
		streamKernel.Run(dst, src, n)
	case n > kernel.Chunk:
		copyKernel.Run(dst, src, n)
	default:
		copyKernel.Call(dst, src, n)
	}
}

func overlap(a, b unsafe.Pointer, n int) bool {
	return uintptr(a)-uintptr(b) < uintptr(n) || uintptr(b)-uintptr(a) < uintptr(n)
}

// CopyStrided copies count blocks of block bytes, and touches no byte between
// them. A stride is the distance in bytes from one block to the next, and may
// be zero or negative. A source block may overlap only its own destination.
func CopyStrided(dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, block, count int) {
	// How far the first and the last block move. If both go well clear in one direction, so do all.
	first := int(uintptr(dst) - uintptr(src))
	last := first + (count-1)*(dstStride-srcStride)
	switch {
	case rowsKernel.Takes(block) && (min(first, last) >= block || max(first, last) <= -block):
		rowsKernel.RunRows(dst, dstStride, src, srcStride, block, count)
	case block == 8:
		copyBlocks[[8]byte](dst, dstStride, src, srcStride, count)
	case block == 4:
		copyBlocks[[4]byte](dst, dstStride, src, srcStride, count)
	case block == 16:
		copyBlocks[[16]byte](dst, dstStride, src, srcStride, count)
	case block == 2:
		copyBlocks[[2]byte](dst, dstStride, src, srcStride, count)
	case block == 1:
		copyBlocks[[1]byte](dst, dstStride, src, srcStride, count)
	default:
		for i := range count {
			Copy(unsafe.Add(dst, i*dstStride), unsafe.Add(src, i*srcStride), block)
		}
	}
}

// copyBlocks steps offsets, because a pointer stepped past the last block
// could lead the garbage collector to a dead object.
func copyBlocks[Block any](dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, count int) {
	for to, from := 0, 0; count > 0; to, from, count = to+dstStride, from+srcStride, count-1 {
		*(*Block)(unsafe.Add(dst, to)) = *(*Block)(unsafe.Add(src, from))
	}
}
