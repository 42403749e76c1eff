//go:build cgo

package main

// #include "engine.h"
import "C"

import (
	"errors"

	"github.com/shmrma/shmrma/internal/node"
)

//export shmrma_block_swaps
func shmrma_block_swaps(base C.uintptr_t, size C.uint64_t) {
	if space := node.Running().Space; space != nil {
		space.BlockSwaps(uintptr(base), uintptr(size))
	}
}

//export shmrma_unblock_swaps
func shmrma_unblock_swaps(base C.uintptr_t, size C.uint64_t) {
	if space := node.Running().Space; space != nil {
		space.UnblockSwaps(uintptr(base), uintptr(size))
	}
}

//export shmrma_forbid_swaps
func shmrma_forbid_swaps(reason *C.char) {
	if space := node.Running().Space; space != nil {
		space.ForbidSwaps(errors.New(C.GoString(reason)))
	}
}
