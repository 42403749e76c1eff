//go:build cgo

package main

// The Go runtime must leave the program's process as it is, so the linker leads its calls of
// these functions to entry.c, faults.c and threads.c.

// #cgo CFLAGS: -D_GNU_SOURCE
// #cgo LDFLAGS: -Wl,--wrap=crosscall2 -Wl,--wrap=pthread_getattr_np -Wl,--wrap=sigaction -Wl,--wrap=pthread_create
// #include "interpose.h"
import "C"

import (
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/internal/fragile"
	"github.com/shmrma/shmrma/internal/stack"
)

func init() {
	C.restore_descriptor_limit()
	fragile.Underway = (*atomic.Int32)(unsafe.Pointer(C.fragile_accesses()))
}

// A thread of the program keeps its goroutine, and so this stack, until it ends.
//
//export shmrma_reserve_stack
func shmrma_reserve_stack() { stack.ReserveForProgram() }
