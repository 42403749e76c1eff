package arch

// Fence is a full barrier: every earlier load and store of this thread is
// visible to all processes before any later one.
func Fence() { fence() }

// FenceLoads orders every earlier load before any later access, which x86 does anyway.
func FenceLoads() { fenceLoads() }

// Pause is one short step of a spin loop.
func Pause() { pause() }

// Await is one bounded step of waiting for *word to differ from old. It may
// return early, so the caller loads the word again. On arm64 the core rests
// until the word's line is written, for up to 100 µs: bound a loop of Awaits
// by the clock, not by a count.
func Await(word *uint32, old uint32) { await(word, old) }

// StoreRelease32 stores v after every earlier load and store. Later loads may pass it.
func StoreRelease32(p *uint32, v uint32) { storeRelease32(p, v) }

// StoreRelease64 is StoreRelease32 for an aligned 64-bit word.
func StoreRelease64(p *uint64, v uint64) { storeRelease64(p, v) }
