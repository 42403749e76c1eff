//go:build cgo

package main

// #include "engine.h"
import "C"

import (
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/wait"
)

//export shmrma_connect
func shmrma_connect(w unsafe.Pointer, rank C.int) C.struct_shmrma_outcome {
	_, err := windowAt(w).Targets[rank].Connect()
	return outcome(err)
}

//export shmrma_nap
func shmrma_nap(w unsafe.Pointer, n *C.struct_shmrma_nap) C.struct_shmrma_outcome {
	if err := windowAt(w).WaitErr(uint64(n.fence)); err != nil {
		return outcome(err)
	}
	nap, idle := wait.BeginNap(time.Duration(n.ns))
	n.ns, n.idle = C.int64_t(nap), C.uintptr_t(uintptr(unsafe.Pointer(idle)))
	return outcome(nil)
}

//export shmrma_drain
func shmrma_drain(w unsafe.Pointer, rank C.int, local C.bool) C.struct_shmrma_outcome {
	return outcome(windowAt(w).Drain(int(rank), bool(local)))
}
