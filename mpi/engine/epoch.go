//go:build cgo

package main

// #include "engine.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/shmrma/shmrma/internal/epoch"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/window"
)

//export shmrma_fence
func shmrma_fence(w unsafe.Pointer, closing C.bool) C.struct_shmrma_outcome {
	return outcome(windowAt(w).Fence(bool(closing)))
}

//export shmrma_resume_fence
func shmrma_resume_fence(w unsafe.Pointer, step C.int, closing C.bool) C.struct_shmrma_outcome {
	return outcome(windowAt(w).ResumeFence(int(step), bool(closing)))
}

//export shmrma_post
func shmrma_post(w unsafe.Pointer, ranks *C.int, count C.int) C.struct_shmrma_outcome {
	return outcome(windowAt(w).Post(ints(ranks, C.int64_t(count))))
}

//export shmrma_start_access
func shmrma_start_access(w unsafe.Pointer, ranks *C.int, count C.int) C.struct_shmrma_outcome {
	return outcome(windowAt(w).Start(ints(ranks, C.int64_t(count))))
}

//export shmrma_complete
func shmrma_complete(w unsafe.Pointer) C.struct_shmrma_outcome {
	return outcome(windowAt(w).Complete())
}

//export shmrma_wait
func shmrma_wait(w unsafe.Pointer) C.struct_shmrma_outcome {
	return outcome(windowAt(w).Wait(context.Background()))
}

//export shmrma_test
func shmrma_test(w unsafe.Pointer, done *C.int) C.struct_shmrma_outcome {
	ended, err := windowAt(w).Test()
	if *done = 0; ended {
		*done = 1
	}
	return outcome(err)
}

//export shmrma_lock
func shmrma_lock(w unsafe.Pointer, rank C.int, access C.uint32_t) C.struct_shmrma_outcome {
	return outcome(windowAt(w).Lock(uint32(access)&window.Locked, int(rank), access&window.Unchecked != 0))
}

//export shmrma_await_lock
func shmrma_await_lock(p unsafe.Pointer, rank C.int, weight, ticket C.uint32_t) C.struct_shmrma_outcome {
	w := windowAt(p)
	watch := wait.Watch{Check: w.Watch.Check, Progress: w.Handle.(*window.Host).Progress}
	return outcome(w.Targets[rank].Control.Lock.Await(epoch.Weight(weight), uint32(ticket), watch))
}

//export shmrma_wake_lock
func shmrma_wake_lock(w unsafe.Pointer, rank C.int) { windowAt(w).Targets[rank].Control.Lock.Wake() }

//export shmrma_unlock
func shmrma_unlock(w unsafe.Pointer, rank C.int) C.struct_shmrma_outcome {
	return outcome(windowAt(w).Unlock(int(rank)))
}

//export shmrma_lock_all
func shmrma_lock_all(w unsafe.Pointer, access C.uint32_t) C.struct_shmrma_outcome {
	return outcome(windowAt(w).LockAll(access&window.Unchecked != 0))
}

//export shmrma_unlock_all
func shmrma_unlock_all(w unsafe.Pointer) C.struct_shmrma_outcome {
	return outcome(windowAt(w).UnlockAll())
}

//export shmrma_flush
func shmrma_flush(w unsafe.Pointer, rank C.int, local C.bool) C.struct_shmrma_outcome {
	if local {
		return outcome(windowAt(w).FlushLocal(int(rank)))
	}
	return outcome(windowAt(w).Flush(int(rank)))
}

//export shmrma_flush_all
func shmrma_flush_all(w unsafe.Pointer, local C.bool) C.struct_shmrma_outcome {
	if local {
		return outcome(windowAt(w).FlushLocalAll())
	}
	return outcome(windowAt(w).FlushAll())
}

//export shmrma_sync
func shmrma_sync(w unsafe.Pointer) C.struct_shmrma_outcome { return outcome(windowAt(w).Sync()) }
