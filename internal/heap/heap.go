// Package heap allocates a process's shared memory from one sparse segment, so
// that descriptors do not grow with windows. Peers reach a block by its offset.
package heap

import (
	"math/bits"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/shm"
)

const (
	// LargestKept is the size up to which freed blocks keep their pages; clearing them beats
	// a system call and new faults. It is a whole number of pages on every supported kernel.
	LargestKept = 64 << 10
	growthStep  = 1 << 20
)

// Heap hands out blocks whose sizes and offsets are powers of two. Offsets are
// plentiful and untouched pages cost nothing, so blocks are never split or merged.
type Heap struct {
	*Mapper
	home   int // NUMA node
	memory int // of the machine, in bytes
	huge   hugeHeaps

	mu        sync.Mutex
	used, end uint64
	free      [64][]Block
}

// Block is zeroed shared memory, aligned to arch.LineSize at least.
type Block struct {
	Pointer unsafe.Pointer
	Offset  uint64
	Size    int
	huge    *Heap // which it came from, if it has hugetlb pages
}

// New makes a heap whose pages prefer the NUMA node home, whoever touches them first.
func New(home int) (*Heap, error) {
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return nil, err
	}
	segment, err := shm.Create("shmrma-heap", growthStep)
	if err != nil {
		return nil, err
	}
	memory := int(machine.Totalram+machine.Totalswap) * int(machine.Unit)
	h := &Heap{Mapper: NewMapper(segment), home: home, memory: memory, end: growthStep}
	h.bringHome(0, h.end)
	return h, nil
}

func classOf(size int) int { return bits.Len(uint(max(size, arch.LineSize) - 1)) }

// Alloc returns a block of size bytes.
func (h *Heap) Alloc(size int) (Block, error) {
	if size < 0 {
		return Block{}, fault.New(fault.ErrArgument, "a block of %d bytes", size)
	}
	// The kernel would grant this, and kill the process when it touched the pages.
	if size > h.memory {
		return Block{}, fault.New(fault.ErrResources, "%d bytes exceed this machine's memory of %d", size, h.memory)
	}
	class := classOf(size)
	h.mu.Lock()
	last := len(h.free[class]) - 1
	if last < 0 {
		defer h.mu.Unlock()
		return h.extend(size, 1<<class)
	}
	block := h.free[class][last]
	h.free[class] = h.free[class][:last]
	h.mu.Unlock()
	block.Size = size
	if size <= LargestKept {
		clear(block.Bytes())
	}
	return block, nil
}

func (h *Heap) extend(size int, span uint64) (Block, error) {
	offset := (h.used + span - 1) &^ (span - 1)
	pointer, err := h.Map(offset, int(span))
	if err != nil {
		return Block{}, err
	}
	if offset+span > h.end {
		end := (offset + span + growthStep - 1) &^ (growthStep - 1)
		if err := h.segment.Grow(int64(end)); err != nil {
			return Block{}, fault.New(fault.ErrResources, "allocating %d bytes of shared memory: %w", size, err)
		}
		h.bringHome(h.end, end-h.end)
		h.end = end
	}
	h.used = offset + span
	return Block{Pointer: pointer, Offset: offset, Size: size}, nil
}

// Free makes a block available again. The zero Block is ignored.
func (h *Heap) Free(block Block) {
	if block.Pointer == nil {
		return
	}
	if block.huge != nil {
		h, block.huge = block.huge, nil
	}
	class := classOf(block.Size)
	if block.Size > LargestKept {
		if h.segment.Discard(int64(block.Offset), 1<<class) != nil {
			return // not zero, so not fit for reuse
		}
		h.bringHome(block.Offset, 1<<class) // undoes Place
	}
	h.mu.Lock()
	h.free[class] = append(h.free[class], block)
	h.mu.Unlock()
}

// Bytes returns the block's memory.
func (b Block) Bytes() []byte { return unsafe.Slice((*byte)(b.Pointer), b.Size) }
