package arch

// LineSize is the padding that keeps two words from false sharing. It is the
// line of A64FX, the longest among arm64 processors.
const LineSize = 256
