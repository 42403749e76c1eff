package node

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/heap"
)

// What it takes to meet one node-mate.
const (
	linkDescriptors = 4 // a connection each way, and two segments
	linkSpace       = uint64(unsafe.Sizeof(arena.Arena{})) + heap.TileSpace
)

// CheckRoomForMates returns an error if the process's limits would not let it link up with all the
// node-mates that it has admitted. Links are made on first use, when a host can no longer take over.
func (n *Node) CheckRoomForMates() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.matesWithRoom == n.mates {
		return nil
	}
	var unlinked uint64
	for _, p := range n.peers {
		if p.Local() && !p.Linked() {
			unlinked++
		}
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	open, _ := os.ReadDir("/proc/self/fd") // If it cannot be read, the first link will say why.
	if needed := unlinked * linkDescriptors; uint64(len(open))+needed > limit.Cur {
		return fault.New(fault.ErrResources, "%d more ranks need %d descriptors, and ulimit -n leaves %d", unlinked, needed, max(int(limit.Cur)-len(open), 0))
	}
	if err := heap.CheckRoom(unlinked * linkSpace); err != nil {
		return fault.New(fault.ErrResources, "meeting %d more ranks: %w", unlinked, err)
	}
	n.matesWithRoom = n.mates
	return nil
}
