//go:build cgo

package main

// #include "engine.h"
import "C"

import (
	"errors"

	"github.com/shmrma/shmrma/internal/node"
)

//export shmrma_lend_to_host
func shmrma_lend_to_host(base C.uintptr_t, size C.uint64_t) {
	if space := node.Running().Space; space != nil {
		space.Lend(uintptr(base), uintptr(size))
	}
}

//export shmrma_take_from_host
func shmrma_take_from_host(base C.uintptr_t, size C.uint64_t) {
	if space := node.Running().Space; space != nil {
		space.TakeBack(uintptr(base), uintptr(size))
	}
}

//export shmrma_forbid_swaps
func shmrma_forbid_swaps(reason *C.char) {
	if space := node.Running().Space; space != nil {
		space.Forbid(errors.New(C.GoString(reason)))
	}
}
