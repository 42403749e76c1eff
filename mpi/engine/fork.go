//go:build cgo

package main

// #include <stdlib.h>
// #include "engine.h"
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/node"
)

// descriptors is C memory, for the child to read. One fork runs at a time.
var descriptors *C.int

// pinner keeps the list of withheld pages in Go's heap, since malloc's may be among them.
var pinner runtime.Pinner

//export shmrma_before_fork
func shmrma_before_fork(plan *C.struct_shmrma_fork_plan) {
	arena.JoinBarriers() // A thread that is still in that call could not be stopped.
	n := node.Running()
	var segments []int
	if n.Space != nil {
		var stopper *freeze.Stopper
		if segments, stopper = n.Space.BeforeFork(); stopper != nil {
			plan.stop_threads = C.uintptr_t(stopper.Routine)
		}
	}
	sockets := n.Sockets()
	all := slices.Concat(segments, sockets)
	descriptors = (*C.int)(C.malloc(C.size_t(len(all)+1) * C.sizeof_int))
	list := unsafe.Slice(descriptors, len(all)+1)
	for i, fd := range all {
		list[i] = C.int(fd)
	}
	plan.segments, plan.segment_count = descriptors, C.size_t(len(segments))
	plan.descriptors, plan.descriptor_count = &list[len(segments)], C.size_t(len(sockets))
}

//export shmrma_borrow_for_fork
func shmrma_borrow_for_fork(plan *C.struct_shmrma_fork_plan) {
	n := node.Running()
	warn(n, n.Space.BorrowEdges())
	var withheld []C.struct_shmrma_withheld
	for _, w := range n.Space.Withheld() {
		withheld = append(withheld, C.struct_shmrma_withheld{
			start: C.uintptr_t(w.Start), size: C.uintptr_t(w.Size()), protection: C.int(w.Access.Protection()), segment: C.int(w.Segment),
		})
	}
	if len(withheld) > 0 {
		pinner.Pin(&withheld[0])
		plan.withheld, plan.withheld_count = &withheld[0], C.size_t(len(withheld))
	}
}

//export shmrma_after_fork
func shmrma_after_fork() {
	C.free(unsafe.Pointer(descriptors))
	pinner.Unpin()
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
