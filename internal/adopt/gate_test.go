package adopt

import (
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/testing/child"
)

var _ timedGate = (*arena.Gate)(nil)

// An occupiedGate has a peer inside until it leaves.
type occupiedGate struct {
	testGate
	left bool
}

func (g *occupiedGate) LockWithin(time.Duration) bool { return g.left && g.TryLock() }

func TestPeerThatStaysInTheGatePostponesASwap(t *testing.T) {
	gate, b := new(occupiedGate), fill(anonymous(t, onePage))
	s, err := NewSpace(gate)
	must(t, err)
	child.WantError(t, try(s, b), ErrBusy, "CMA transfer")
	gate.left = true
	release(t, adopt(t, s, b))
	wantFilled(t, b)
}
