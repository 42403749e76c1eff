package node

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// Nodes usually meet before the kernel has registered them for membarrier.
func TestStripesMayOpenOnceAllHaveJoinedBarriers(t *testing.T) {
	a, b := newNode(t, 0, "socket"), newNode(t, 1, "socket")
	linked(t, a, b)
	linked(t, b, a)
	if !arena.JoinBarriers() {
		need.Missing(t, "the kernel refuses membarrier")
	}
	for _, n := range []*Node{a, b} {
		for start := time.Now(); atomic.LoadUint32(&n.client.Arena.KeepShut) != 0; time.Sleep(time.Millisecond) {
			if time.Since(start) > time.Minute {
				t.Fatalf("the stripes of rank %d are kept shut for %d clients", n.Endpoint.Rank, atomic.LoadUint32(&n.client.Arena.KeepShut))
			}
		}
	}
}
