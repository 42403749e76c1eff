package heap

import (
	"math/bits"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// MaxAlignment is the largest alignment that may be asked for.
const MaxAlignment = 1 << 30

// CheckRequest refuses a size or an alignment that no machine could grant.
func CheckRequest(size, alignment int) error {
	if size < 0 || size > 1<<62 {
		return rmaerr.New(rmaerr.ErrArgument, "a size of %d bytes", size)
	}
	if alignment != 0 && (bits.OnesCount(uint(alignment)) != 1 || uint(alignment) > MaxAlignment) {
		return rmaerr.New(rmaerr.ErrArgument, "an alignment of %d bytes is not a power of two up to %d", alignment, MaxAlignment)
	}
	return nil
}

// AllocAligned is AllocData with an alignment. The aligned bytes start skip bytes into the block.
func (h *Heap) AllocAligned(size, alignment int) (block Block, skip int, err error) {
	if alignment <= arch.LineSize {
		block, err = h.AllocData(size)
		return block, 0, err
	}
	block, err = h.AllocData(size + alignment)
	return block, int(-uintptr(block.Pointer) & uintptr(alignment-1)), err
}
