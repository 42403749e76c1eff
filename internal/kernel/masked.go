package kernel

// Masked is the masked kernel, or zero.
var Masked = Find("masked")

// Mask returns the mask with which one Call of Masked copies blocks that lie
// stride apart over span bytes, or zero if that is not the best way. It is if
// every line looks the same, and holds several blocks.
func Mask(block, stride, span int) uint64 {
	if Masked == 0 || block <= 0 || block > stride || stride > 32 || stride&(stride-1) != 0 || span < Cutoff || span > Chunk {
		return 0
	}
	return ^uint64(0) / (1<<stride - 1) * (1<<block - 1)
}
