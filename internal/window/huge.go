package window

import (
	"cmp"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/settings"
)

// smallestAutoHuge spares small windows the search for malloc's page size.
const smallestAutoHuge = 1 << 20

// allocate returns a block for the window's data, and how far into it size aligned bytes
// start. It has huge pages if they are wanted and the pool has enough, and otherwise small ones.
func (o *opening) allocate(size, alignment int, parts ...heap.Part) (block heap.Block, skip int, err error) {
	if !o.wantsHugePages(size) {
		return o.Node.Heap.AllocAligned(size, alignment)
	}
	pageSize, err := heap.HugePageSize()
	if err == nil {
		padding := max(alignment-pageSize, 0)
		block, err = o.Node.Heap.AllocHuge(size+padding, pageSize, parts...)
	}
	if err != nil {
		o.Node.Logf("%d bytes of a new window get small pages: %v", size, err)
		return o.Node.Heap.AllocAligned(size, alignment)
	}
	o.Node.Logf("%d bytes of a new window get pages of %d KiB", size, pageSize>>10)
	return block, int(-uintptr(block.Pointer) & uintptr(max(alignment, 1)-1)), nil
}

func (o *opening) wantsHugePages(size int) bool {
	policy := *cmp.Or(o.HugePages, &o.Node.Settings.HugePages)
	if policy == settings.HugeAuto {
		return size >= smallestAutoHuge && heap.MallocPageSize() != 0 && size >= heap.MallocPageSize()
	}
	return policy == settings.HugeAlways && size > 0
}
