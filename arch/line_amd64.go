package arch

// LineSize is the padding that keeps two words from false sharing. x86
// processors fetch their 64-byte lines in pairs.
const LineSize = 128
