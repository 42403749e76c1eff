//go:build cgo

package main

// #cgo LDFLAGS: -Wl,--wrap=mmap -Wl,--wrap=malloc -Wl,--wrap=free -Wl,--wrap=pthread_attr_init
// #include "rlimits.h"
import "C"

import (
	"runtime"
	"sync"
)

// The runtime never ends an idle thread. So under a low ulimit -u, it starts
// now all that it will need, while the glue's check of that limit is fresh.
func init() {
	if C.soft_limit(C.RLIMIT_NPROC) >= C.FEW_THREADS {
		return
	}
	runtime.GOMAXPROCS(2)
	var started sync.WaitGroup
	started.Add(C.GO_THREADS)
	for range C.GO_THREADS {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		}()
	}
	started.Wait()
}
