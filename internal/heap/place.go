package heap

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/topology"
	"github.com/shmrma/shmrma/shm"
)

// A NUMA policy belongs to the segment, so it binds whoever first touches a page. It is
// set through a throwaway mapping: the kernel skips mbind on one that has had the same
// policy before, even if another process has changed the segment's since.
//
// Placement is only a hint. Containers often forbid mbind, and memory works without it.

// largestAlias bounds the address space that a throwaway mapping takes.
const largestAlias = 64 << 20

func (h *Heap) preferHomeNode(segment *shm.Segment, s span) {
	for ; h.home >= 0 && s.start < s.end; s.start += largestAlias {
		if alias, err := segment.Map(int64(s.start), int(min(s.size(), largestAlias))); err == nil {
			_ = topology.Prefer(alias, h.home)
			_ = shm.Unmap(alias)
		}
	}
}

// Place makes the untouched pages that start within part of a block, of any process's
// heap, prefer a NUMA node until it is freed. The block must be larger than LargestKept.
func Place(part unsafe.Pointer, size, node int) {
	skip := int(-uintptr(part) % uintptr(os.Getpagesize()))
	for ; node >= 0 && skip < size; skip += largestAlias {
		length := min(size-skip, largestAlias)
		// From an old size of zero, mremap duplicates a shared mapping.
		if alias, err := unix.MremapPtr(unsafe.Add(part, skip), 0, nil, uintptr(length), unix.MREMAP_MAYMOVE); err == nil {
			_ = topology.Prefer(unsafe.Slice((*byte)(alias), length), node)
			_ = unix.MunmapPtr(alias, uintptr(length))
		}
	}
}
