// Package arch holds the processor-specific kernels.
package arch

import (
	"sync/atomic"
	"unsafe"
)

var streamCutoff atomic.Int64

// SetStreamCutoff sets the size from which Copy streams.
func SetStreamCutoff(bytes int) { streamCutoff.Store(int64(bytes)) }

// StreamCutoff returns the size from which Copy streams.
func StreamCutoff() int { return int(streamCutoff.Load()) }

// Name names the kernels in use.
func Name() string { return "portable" }

// Copy copies n bytes; the ranges may overlap.
func Copy(dst, src unsafe.Pointer, n int) {
	copy(unsafe.Slice((*byte)(dst), n), unsafe.Slice((*byte)(src), n))
}

// CopyStrided copies count blocks of block bytes.
func CopyStrided(dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, block, count int) {
	for i := range count {
		Copy(unsafe.Add(dst, i*dstStride), unsafe.Add(src, i*srcStride), block)
	}
}

// Fence is a full barrier.
func Fence() {
	var word uint32
	atomic.AddUint32(&word, 0)
}

// Pause is one short step of a spin loop.
func Pause() {}

// Await is one bounded step of waiting for *word to differ from old.
func Await(word *uint32, old uint32) {}

// StoreRelease32 stores v after all earlier accesses.
func StoreRelease32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }

// StoreRelease64 stores v after all earlier accesses.
func StoreRelease64(p *uint64, v uint64) { atomic.StoreUint64(p, v) }
