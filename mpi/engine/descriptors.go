//go:build cgo

package main

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

const (
	descriptorsPerPeer = 5   // two sockets; its heap, adopted pages and MPI_Alloc_mem
	otherDescriptors   = 100 // of the program, its MPI and the engine
)

// affordablePeers is the most for which checkDescriptors has found room.
var affordablePeers atomic.Int64

// checkDescriptors refuses a window whose links might not fit the program's limit, which we
// leave as it is. They are made on first use, too late for the host to take the window.
func checkDescriptors(peers int64) error {
	if peers <= affordablePeers.Load() {
		return nil
	}
	var limit unix.Rlimit
	need := uint64(peers*descriptorsPerPeer + otherDescriptors)
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && limit.Cur < need {
		return rmaerr.New(rmaerr.ErrResources, "%d ranks may need %d descriptors each, and ulimit -n is %d", peers+1, need, limit.Cur)
	}
	affordablePeers.Store(peers)
	return nil
}
