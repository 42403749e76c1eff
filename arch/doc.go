// Package arch holds the copy, fence and spin primitives of shared-memory
// communication, and chooses the processor's best kernels for them: AVX2 or
// AVX-512 on amd64, SVE and LSE on arm64. The build tag noasm leaves only
// portable Go.
//
// # Memory ordering
//
// Copies and reductions are plain accesses, in no particular order. Streaming
// kernels drain their own stores, so a release store that follows any of them
// publishes the data. Fence also orders earlier stores before later loads.
// Pause and Await order nothing.
package arch
