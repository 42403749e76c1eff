//go:build cgo

package main

/*
#include "../pool/pool.h"

// The component may run with neither preloaded library.
#pragma weak shmrma_pool_locate

struct located { int fd; uint64_t offset; };

static struct located locate(uintptr_t address, size_t size)
{
    struct located found = {.fd = -1};
    if (shmrma_pool_locate != NULL) {
        found.fd = shmrma_pool_locate(address, size, &found.offset);
    }
    return found;
}
*/
import "C"

import (
	"sync"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/shm"
)

// pool is the memory of MPI_Alloc_mem, which the preloaded library owns.
var pool struct {
	sync.Mutex
	offered  sync.Once
	segments map[C.int]*shm.Segment // by that library's descriptor
}

// offerPool lets windows find memory of MPI_Alloc_mem shared already.
func offerPool(n *node.Node) {
	pool.offered.Do(func() {
		pool.segments = map[C.int]*shm.Segment{}
		n.AddLocator(func(address uintptr, size int) (*shm.Segment, uint64) {
			found := C.locate(C.uintptr_t(address), C.size_t(size))
			if found.fd < 0 {
				return nil, 0
			}
			segment, err := poolSegment(found.fd)
			if err != nil {
				n.Logf("cannot offer %d bytes of MPI_Alloc_mem at %#x: %v", size, address, err)
			}
			return segment, uint64(found.offset)
		})
	})
}

func poolSegment(fd C.int) (segment *shm.Segment, err error) {
	pool.Lock()
	defer pool.Unlock()
	if pool.segments[fd] == nil {
		pool.segments[fd], err = shm.Open(int(fd))
	}
	return pool.segments[fd], err
}
