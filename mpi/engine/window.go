//go:build cgo

package main

/*
#include "engine.h"

static int allgather(struct shmrma_opening *o, void *own, void *all, int bytes) { return o->allgather(o->comm, own, all, bytes); }
static void progress(void (*call)(void *), void *host) { call(host); }
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/window"
)

// hostComm is the communicator on which the program makes a window.
type hostComm struct{ opening *C.struct_shmrma_opening }

func (c hostComm) Rank() int { return int(c.opening.rank) }
func (c hostComm) Size() int { return int(c.opening.ranks) }

func (c hostComm) Allgather(send, recv []byte) error {
	if code := C.allgather(c.opening, unsafe.Pointer(&send[0]), unsafe.Pointer(&recv[0]), C.int(len(send))); code != 0 {
		return fmt.Errorf("MPI_Allgather failed with error code %d", code)
	}
	return nil
}

func windowAt(p unsafe.Pointer) *window.Window { return (*window.Window)(p) }

//export shmrma_open
func shmrma_open(o *C.struct_shmrma_opening) C.struct_shmrma_outcome {
	defer caches.enter()()
	progress, context := o.progress, o.host
	host := &window.Host{WorldRank: int(o.world_rank), Lenient: bool(o.lenient), MappedOnly: bool(o.mapped_only)}
	host.Progress = func() { C.progress(progress, context) }
	adoption, invalid := settings.ParseAdoption(C.GoString(o.adoption))
	var hugePages *settings.HugePages
	if text := C.GoString(o.huge_pages); text != "" && invalid == nil {
		hugePages = new(settings.HugePages)
		*hugePages, invalid = settings.ParseHugePages(text)
	}
	w := new(window.Window)
	err := w.Open(hostComm{o}, window.Config{
		Flavor: window.Flavor(o.flavor), Base: pointer(o.base), Size: int(o.size), Unit: int(o.unit),
		Alignment: int(o.alignment), Noncontiguous: bool(o.noncontiguous), Adoption: &adoption,
		HugePages: hugePages, Host: host, Invalid: cmp.Or(invalid, checkDescriptors(int64(o.ranks)-1)),
	})
	if err == nil {
		w.LeaveEpochsToHost()
		o.window = pinForC(w, unsafe.SliceData(w.Targets), unsafe.SliceData(w.Steps))
		o.base, o.spin_ns = C.uintptr_t(uintptr(w.Base)), C.int64_t(wait.Spin())
		o.awake_ns = C.int64_t(wait.Awake(w.Node.Settings.Spin))
	}
	return outcome(err)
}

// After an error the window is gone, but C may read its fields until a second call.
//
//export shmrma_free
func shmrma_free(w unsafe.Pointer, pause *C.struct_shmrma_pause) C.struct_shmrma_outcome {
	defer caches.enter()()
	awaited, goal, err := windowAt(w).FreeOrPause()
	pause.counter, pause.goal = unsafe.Pointer(awaited), C.uint64_t(goal)
	if awaited != nil || err != nil && !errors.Is(err, rmaerr.ErrFreed) {
		return outcome(err)
	}
	unpinForC(w)
	return outcome(nil)
}

//export shmrma_attach
func shmrma_attach(w unsafe.Pointer, base C.uintptr_t, size C.int64_t) C.struct_shmrma_outcome {
	defer caches.enter()()
	return outcome(windowAt(w).Attach(pointer(base), int(size)))
}

//export shmrma_detach
func shmrma_detach(w unsafe.Pointer, base C.uintptr_t) C.struct_shmrma_outcome {
	defer caches.enter()()
	return outcome(windowAt(w).Detach(pointer(base)))
}

//export shmrma_shared_query
func shmrma_shared_query(w unsafe.Pointer, rank C.int, into *C.struct_shmrma_share) C.struct_shmrma_outcome {
	shmrma_unpin() // Ranks that poll for each other's pointers never wait.
	share, err := windowAt(w).SharedQuery(int(rank))
	into.base, into.size, into.unit = C.uintptr_t(uintptr(share.Base)), C.int64_t(share.Size), C.int64_t(share.Unit)
	if errors.Is(err, window.ErrNotShared) {
		err = nil // MPI reports it as a size of zero
	}
	return outcome(err)
}
