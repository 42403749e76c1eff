//go:build cgo

package main

// #include <stdlib.h>
// #include "engine.h"
import "C"

import (
	"fmt"
	"os"
	"unsafe"

	"github.com/shmrma/shmrma/internal/node"
)

// descriptors is C memory, for the child to read. One fork runs at a time.
var descriptors *C.int

//export shmrma_before_fork
func shmrma_before_fork(plan *C.struct_shmrma_fork_plan) {
	n := node.Running()
	sockets := n.Sockets()
	descriptors = (*C.int)(C.malloc(C.size_t(len(sockets)) * C.sizeof_int))
	for i, socket := range sockets {
		unsafe.Slice(descriptors, len(sockets))[i] = C.int(socket)
	}
	plan.descriptors, plan.descriptor_count = descriptors, C.size_t(len(sockets))
	if n.Space != nil {
		ranges, err := n.Space.BeforeFork()
		warn(n, err)
		plan.ranges, plan.range_count = (*C.struct_shmrma_fork_range)(unsafe.Pointer(unsafe.SliceData(ranges))), C.size_t(len(ranges))
	}
}

//export shmrma_after_fork
func shmrma_after_fork() {
	C.free(unsafe.Pointer(descriptors))
	if n := node.Running(); n.Space != nil {
		warn(n, n.Space.AfterFork())
	}
}

// warn prints what fork has no means to return.
func warn(n *node.Node, err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "shmrma: rank %d: %v\n", n.Endpoint.Rank, err)
	}
}
