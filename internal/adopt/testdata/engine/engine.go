// Command engine is adoption as a shared library, for host.c.
package main

// #include <stdint.h>
import "C"

import (
	"log"
	"sync"

	"github.com/shmrma/shmrma/internal/adopt"
)

var (
	space  *adopt.Space
	leases []*adopt.Lease
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

//export engine_start
func engine_start() (segment C.int) {
	var err error
	space, err = adopt.NewSpace(new(sync.Mutex))
	check(err)
	return C.int(space.Segment().Fd())
}

//export engine_adopt
func engine_adopt(address C.uintptr_t, size C.size_t) {
	lease, err := space.Adopt(uintptr(address), uintptr(size))
	check(err)
	leases = append(leases, lease)
}

//export engine_release_all
func engine_release_all() {
	for _, lease := range leases {
		check(lease.Check())
		check(lease.Release())
	}
	leases = nil
}

//export engine_before_fork
func engine_before_fork(stopThreads *C.uintptr_t) C.size_t {
	segments, stopper := space.BeforeFork()
	if stopper != nil {
		*stopThreads = C.uintptr_t(stopper.Routine)
	}
	return C.size_t(len(segments))
}

//export engine_borrow
func engine_borrow() { check(space.BorrowEdges()) }

//export engine_after_fork
func engine_after_fork() { check(space.AfterFork()) }

func main() {}
