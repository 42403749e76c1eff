package window

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// MaxAlignment is the largest alignment that may be asked for.
const MaxAlignment = 1 << 30

func checkExtent(size, alignment int) error {
	if size < 0 || size > 1<<62 {
		return rmaerr.New(rmaerr.ErrArgument, "a size of %d bytes", size)
	}
	if alignment != 0 && (bits.OnesCount(uint(alignment)) != 1 || uint(alignment) > MaxAlignment) {
		return rmaerr.New(rmaerr.ErrArgument, "an alignment of %d bytes is not a power of two up to %d", alignment, MaxAlignment)
	}
	return nil
}

// allocate returns a block, and how far into it size aligned bytes start.
func allocate(h *heap.Heap, size, alignment int) (block heap.Block, skip int, err error) {
	if alignment <= arch.LineSize {
		block, err = h.AllocData(size)
		return block, 0, err
	}
	block, err = h.AllocData(size + alignment)
	return block, int(-uintptr(block.Pointer) & uintptr(alignment-1)), err
}

var allocations struct {
	sync.Mutex
	blocks map[unsafe.Pointer]heap.Block
}

// AllocMem returns zeroed memory that node-mates can map without adoption.
func AllocMem(n *node.Node, size, alignment int) (unsafe.Pointer, error) {
	if err := checkExtent(size, alignment); err != nil {
		return nil, err
	}
	block, skip, err := allocate(n.Heap, size, alignment)
	if err != nil {
		return nil, err
	}
	base := unsafe.Add(block.Pointer, skip)
	allocations.Lock()
	defer allocations.Unlock()
	if allocations.blocks == nil {
		allocations.blocks = map[unsafe.Pointer]heap.Block{}
	}
	allocations.blocks[base] = block
	return base, nil
}

// FreeMem undoes AllocMem.
func FreeMem(base unsafe.Pointer) error {
	allocations.Lock()
	block, known := allocations.blocks[base]
	delete(allocations.blocks, base)
	allocations.Unlock()
	if !known {
		return rmaerr.New(rmaerr.ErrArgument, "%p is not from AllocMem, or has been freed", base)
	}
	node.Running().Heap.Free(block)
	return nil
}
