//go:build cgo

package main

/*
#include <stdlib.h>
#include "engine.h"

static void invalidate(struct shmrma_caches *c, uintptr_t address, size_t size) { c->invalidate(address, size); }
static void sweep(struct shmrma_caches *c) { c->sweep(); }
*/
import "C"

import (
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/procself"
)

// sweepPatience is how long the agent waits for the program to call the library. It is
// several naps of a waiting thread.
const sweepPatience = 20 * time.Millisecond

// hostCaches implements regcache.Caches. A sweep calls the MPI, which need not be thread-safe,
// so only a thread that the program has sent into a window's call may make one.
type hostCaches struct {
	calls C.struct_shmrma_caches
	verbs bool // whether the node has a device for which the host could pin pages

	callers sync.Map // the IDs of threads that may sweep
	request atomic.Pointer[unpinning]
	wanted  *atomic.Uint32 // C memory: there may be a request

	sweeping sync.Mutex
}

// An unpinning outlives the agent's patience, for the benefit of its next try.
type unpinning struct {
	address, size uintptr
	done          chan struct{}
}

// caches is set by the first shmrma_start.
var caches *hostCaches

func newHostCaches(calls C.struct_shmrma_caches) *hostCaches {
	devices, _ := filepath.Glob("/dev/infiniband/uverbs*")
	return &hostCaches{calls: calls, verbs: len(devices) > 0, wanted: (*atomic.Uint32)(C.calloc(1, C.sizeof_uint32_t))}
}

func (c *hostCaches) flag() *C.uint32_t { return (*C.uint32_t)(unsafe.Pointer(c.wanted)) }

func (c *hostCaches) Invalidate(address, size uintptr) {
	calls := c.calls
	C.invalidate(&calls, C.uintptr_t(address), C.size_t(size))
}

func (c *hostCaches) Unpin(address, size uintptr) bool {
	if !c.verbs || !hasPinnedPages() {
		return false
	}
	if _, may := c.callers.Load(unix.Gettid()); may {
		c.unpinHere(address, size)
		return true
	}
	request := &unpinning{address, size, make(chan struct{})}
	c.request.Store(request)
	c.wanted.Store(1)
	select {
	case <-request.done:
		return true
	case <-time.After(sweepPatience):
		return false
	}
}

func (c *hostCaches) unpinHere(address, size uintptr) {
	c.sweeping.Lock()
	defer c.sweeping.Unlock()
	c.Invalidate(address, size)
	calls := c.calls
	C.sweep(&calls)
}

func hasPinnedPages() bool {
	status, _ := procself.Status() // What cannot be read counts as none.
	return status.Number("VmPin") > 0
}

// enter lets the thread sweep until it calls leave. A call from C stays on its thread.
func (c *hostCaches) enter() (leave func()) {
	if !c.verbs {
		return func() {}
	}
	thread := unix.Gettid()
	c.callers.Store(thread, nil)
	return func() { c.callers.Delete(thread) }
}

//export shmrma_unpin
func shmrma_unpin() {
	if caches.wanted.Swap(0) == 0 {
		return
	}
	if request := caches.request.Swap(nil); request != nil {
		caches.unpinHere(request.address, request.size)
		close(request.done)
	}
}
