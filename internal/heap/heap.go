// Package heap allocates a process's shared memory from one sparse segment, so that descriptors
// do not grow with windows, and maps that of its peers. Peers reach a block by its offset.
package heap

import (
	"errors"
	"math/bits"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/shm"
)

const (
	// LargestKept is the size up to which freed blocks keep their pages; clearing them beats
	// a system call and new faults. It is a whole number of pages on every supported kernel.
	LargestKept = granule
	growthStep  = 1 << 20
	// Blocks of this size start at a multiple of it, as the usual transparent huge page does.
	hugeAlignment = 2 << 20
)

// Heap hands out blocks of two kinds. Alloc's are powers of two, are never merged and stay mapped.
// AllocData's take their own size, and give back their offsets and addresses when they are freed.
type Heap struct {
	*Mapper
	home   int // NUMA node
	memory int // of the machine, in bytes
	huge   hugeHeaps

	mu     sync.Mutex
	end    uint64 // of the segment
	unused offsets
	free   [64][]Block // by class
}

// Block is zeroed shared memory, aligned to arch.LineSize at least.
type Block struct {
	Pointer unsafe.Pointer
	Offset  uint64
	Size    int
	mapping *Mapping // which it holds, unless it has a class
	huge    *Heap    // which it came from, if it has hugetlb pages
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
	h := &Heap{Mapper: NewHeapMapper(segment), home: home, memory: memory, end: growthStep, unused: allOffsets()}
	h.preferHomeNode(segment, span{0, h.end})
	return h, nil
}

func classOf(size int) int { return bits.Len(uint(max(size, arch.LineSize) - 1)) }

func (h *Heap) check(size int) error {
	if size < 0 {
		return rmaerr.New(rmaerr.ErrArgument, "a block of %d bytes", size)
	}
	// The kernel would grant this, and kill the process when it touched the pages.
	if size > h.memory {
		return rmaerr.New(rmaerr.ErrResources, "%d bytes exceed this machine's memory of %d", size, h.memory)
	}
	return nil
}

// Alloc returns a block of size bytes in the heap's segment, for the engine's own structures.
func (h *Heap) Alloc(size int) (Block, error) {
	if err := h.check(size); err != nil {
		return Block{}, err
	}
	class := classOf(size)
	h.mu.Lock()
	fresh := len(h.free[class]) == 0
	if fresh {
		if err := h.refill(class); err != nil {
			h.mu.Unlock()
			return Block{}, err
		}
	}
	last := len(h.free[class]) - 1
	block := h.free[class][last]
	h.free[class] = h.free[class][:last]
	h.mu.Unlock()
	block.Size = size
	if size <= LargestKept && !fresh {
		clear(block.Bytes())
	}
	return block, nil
}

// refill cuts a granule into blocks of a class, or adds one that is larger. The lowest comes last.
func (h *Heap) refill(class int) error {
	size := uint64(1) << class
	s, err := h.take(max(size, granule))
	if err != nil {
		return err
	}
	first, err := h.Map(s.start, int(s.size()))
	if err != nil {
		h.unused.giveBack(s)
		return err
	}
	for end := s.size(); end > 0; end -= size {
		h.free[class] = append(h.free[class], Block{Pointer: unsafe.Add(first, end-size), Offset: s.start + end - size})
	}
	return nil
}

// AllocData returns a block of size bytes for a program. Locate tells which segment has it.
func (h *Heap) AllocData(size int) (Block, error) {
	if size <= LargestKept && !guarded() {
		return h.Alloc(size)
	}
	if err := h.check(size); err != nil {
		return Block{}, err
	}
	size = max(size, 1)
	if size >= smallestDedicated && dedicatedDescriptors.Load() < mostDedicatedDescriptors() {
		if block, err := h.allocDedicated(size); !errors.Is(err, unix.EMFILE) {
			return block, err
		}
	}
	block, err := h.allocSpan(size)
	if errors.Is(err, shm.ErrLimit) { // ulimit -f, which is for each file
		return h.allocDedicated(size)
	}
	return block, err
}

func (h *Heap) allocSpan(size int) (Block, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, err := h.take(roundUp(uint64(size), granule))
	if err != nil {
		return Block{}, err
	}
	mapping, err := h.Hold(s.start, size)
	if err != nil {
		h.unused.giveBack(s)
		return Block{}, err
	}
	return Block{Pointer: mapping.At(s.start), Offset: s.start, Size: size, mapping: mapping}, nil
}

// take returns unused offsets within the segment. It needs the lock.
func (h *Heap) take(size uint64) (span, error) {
	alignment := uint64(granule)
	if size >= hugeAlignment {
		alignment = hugeAlignment
	}
	s := h.unused.take(size, alignment)
	if s.end > h.end {
		end := roundUp(s.end, max(growthStep, h.hugePage))
		if err := h.segment.Grow(int64(end)); err != nil {
			h.unused.giveBack(s)
			return span{}, rmaerr.New(rmaerr.ErrResources, "allocating %d bytes of shared memory: %w", size, err)
		}
		h.preferHomeNode(h.segment, span{h.end, end})
		h.end = end
	}
	return s, nil
}

// Free makes a block available again. The zero Block is ignored.
func (h *Heap) Free(block Block) {
	if block.huge != nil {
		h = block.huge
	}
	switch class := classOf(block.Size); {
	case block.Pointer == nil:
	case block.mapping == nil:
		if block.Size <= LargestKept || h.empty(span{block.Offset, block.Offset + 1<<class}) {
			h.mu.Lock()
			h.free[class] = append(h.free[class], block)
			h.mu.Unlock()
		}
	case block.mapping.Dedicated():
		// A peer or a forked child may still have the segment.
		_ = block.mapping.segment.Discard(0, int64(len(block.mapping.memory)))
		block.mapping.Release()
	default:
		block.mapping.Release()
		if s := (span{block.Offset, block.Offset + roundUp(uint64(block.Size), granule)}); h.empty(s) {
			h.mu.Lock()
			h.unused.giveBack(s)
			h.mu.Unlock()
		}
	}
}

// empty reports whether a span is zero again, and so fit for reuse.
func (h *Heap) empty(s span) bool {
	if h.segment.Discard(int64(s.start), int64(s.size())) != nil {
		return false
	}
	h.preferHomeNode(h.segment, s) // undoes Place
	return true
}

// Bytes returns the block's memory.
func (b Block) Bytes() []byte { return unsafe.Slice((*byte)(b.Pointer), b.Size) }
