package osc

import (
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// allocations are the blocks of AllocMem, by address.
var allocations = struct {
	sync.Mutex
	blocks map[unsafe.Pointer]heap.Block
}{blocks: map[unsafe.Pointer]heap.Block{}}

// AllocMem returns count zeroed elements that are shared memory already, so that
// [Create] and [Attach] need not adopt them. They start on a cache line, and are not
// garbage collected. It is local, and may come before the process has joined a job.
func AllocMem[T datatype.Element](count int) ([]T, error) {
	size, err := bytesFor[T](count)
	if err != nil {
		return nil, err
	}
	base, err := allocMem(size)
	if err != nil {
		return nil, err
	}
	// An empty slice gets room for one element, or slicing could lose its address.
	return unsafe.Slice((*T)(base), max(count, 1))[:count], nil
}

func allocMem(size int) (unsafe.Pointer, error) {
	n, err := node.StartUnranked()
	if err != nil {
		return nil, err
	}
	if err := heap.CheckRequest(size, 0); err != nil {
		return nil, err
	}
	block, err := n.Heap.AllocData(size)
	if err != nil {
		return nil, err
	}
	allocations.Lock()
	defer allocations.Unlock()
	allocations.blocks[block.Pointer] = block
	return block.Pointer, nil
}

// FreeMem gives back a slice from [AllocMem].
func FreeMem[T datatype.Element](data []T) error { return freeMem(baseOf(data)) }

func freeMem(base unsafe.Pointer) error {
	allocations.Lock()
	block, known := allocations.blocks[base]
	delete(allocations.blocks, base)
	allocations.Unlock()
	if !known {
		return rmaerr.New(ErrArgument, "%p is not from AllocMem, or has been freed", base)
	}
	node.Running().Heap.Free(block)
	return nil
}
