package node

import (
	"unsafe"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// linkSpace is the address space that it takes to meet one node-mate.
const linkSpace = uint64(unsafe.Sizeof(arena.Arena{})) + heap.TileSpace

// CheckRoomForMates returns an error if ulimit -v would not let the process link up with all the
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
	if err := heap.CheckRoom(unlinked * linkSpace); err != nil {
		return rmaerr.New(rmaerr.ErrResources, "meeting %d more ranks: %w", unlinked, err)
	}
	n.matesWithRoom = n.mates
	return nil
}
