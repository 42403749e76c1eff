package heap

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/hugetlb"
	"github.com/shmrma/shmrma/internal/topology"
	"github.com/shmrma/shmrma/shm"
)

// hugeHeaps holds a heap for each size of hugetlb page that has been asked for.
type hugeHeaps struct {
	sync.Mutex
	bySize map[int]*Heap
}

// A Part is consecutive bytes of a block, and the NUMA node that they belong on, or -1.
type Part struct{ Size, Node int }

// MallocPageSize is the size of the hugetlb pages that the process's malloc uses, or zero.
var MallocPageSize = sync.OnceValue(func() int { return int(hugetlb.OfMalloc()) })

// HugePageSize returns the size of hugetlb pages to ask for: malloc's, or else the smallest that the machine provides.
func HugePageSize() (int, error) {
	if size := MallocPageSize(); size != 0 {
		return size, nil
	}
	for _, pool := range hugetlb.Pools() {
		if pool.InUse() {
			return int(pool.PageSize), nil
		}
	}
	return 0, errors.New("the machine has no hugetlb pages (vm.nr_hugepages)")
}

// AllocHuge is AllocData with hugetlb pages, in a segment of their own. All are taken from the pool
// at once, so no later access can fail. Each goes to the node of the part in which it
// starts, and to the heap's if it starts beyond them.
func (h *Heap) AllocHuge(size, pageSize int, parts ...Part) (Block, error) {
	huge, err := h.hugeHeap(pageSize)
	if err != nil {
		return Block{}, err
	}
	if err := h.check(size); err != nil {
		return Block{}, err
	}
	whole := int(roundUp(uint64(max(size, 1)), uint64(pageSize)))
	block, err := huge.allocSpan(whole)
	if err != nil {
		return Block{}, err
	}
	if err := huge.populate(block, pageSize, append(parts, Part{whole, h.home})); err != nil {
		huge.Free(block)
		return Block{}, err
	}
	block.huge = huge
	return block, nil
}

func (h *Heap) hugeHeap(pageSize int) (*Heap, error) {
	h.huge.Lock()
	defer h.huge.Unlock()
	if h.huge.bySize[pageSize] == nil {
		segment, err := shm.CreateHuge("shmrma-heap", 0, pageSize)
		if err != nil {
			return nil, err
		}
		if h.huge.bySize == nil {
			h.huge.bySize = map[int]*Heap{}
		}
		h.huge.bySize[pageSize] = &Heap{Mapper: NewMapper(segment), home: -1, unused: allOffsets()}
	}
	return h.huge.bySize[pageSize], nil
}

// populate goes through a throwaway mapping, since a policy for hugetlb pages belongs to the mapping.
func (h *Heap) populate(block Block, pageSize int, parts []Part) error {
	alias, err := h.mapSpan(span{block.Offset, block.Offset + uint64(block.Size)})
	if err != nil {
		return fmt.Errorf("map %d bytes of huge pages: %w", block.Size, err)
	}
	placed, end := 0, 0
	for _, part := range parts {
		end += part.Size
		next := min((end+pageSize-1)&^(pageSize-1), block.Size)
		_ = topology.Prefer(alias[placed:next], part.Node) // only a hint
		placed = next
	}
	err = hugetlb.Touch(uintptr(unsafe.Pointer(&alias[0])), uintptr(block.Size), uintptr(pageSize))
	return cmp.Or(err, unix.Munmap(alias))
}
