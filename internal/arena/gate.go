package arena

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/wait"
)

// The freeze stops only the owner's threads. The gate stops other processes from
// writing by CMA to pages that have been copied and are about to be replaced.
//
// Ordering: an origin raises InGate and then reads Swapping; the owner sets
// Swapping and then reads InGate. All four are sequentially consistent, so one of
// them sees the other. Leaving is a release, after the system call has returned.

// EnterGate returns once no swap is under way, and keeps swaps out until LeaveGate.
func (c *Client) EnterGate(watch wait.Watch) error {
	swapping := &c.Arena.Swapping
	for {
		atomic.AddUint32(&c.State.InGate, 1)
		if atomic.LoadUint32(swapping) == 0 {
			return nil
		}
		c.LeaveGate()
		if err := wait.Poll(swapping, watch, func() bool { return atomic.LoadUint32(swapping) == 0 }); err != nil {
			return err
		}
	}
}

// LeaveGate undoes EnterGate.
func (c *Client) LeaveGate() { atomic.AddUint32(&c.State.InGate, ^uint32(0)) }

// Gate returns the owner's side of the gate. The owner makes only one.
func (a *Arena) Gate() *Gate { return &Gate{arena: a} }

// A Gate is locked around each swap.
type Gate struct {
	mu    sync.Mutex
	arena *Arena
}

// Lock returns when no origin is inside.
func (g *Gate) Lock() { g.lock(wait.Watch{}) }

// LockWithin is Lock, but opens the gate again if an origin stays inside for too long.
func (g *Gate) LockWithin(limit time.Duration) bool {
	start := time.Now()
	return g.lock(wait.Watch{Check: func() error {
		if time.Since(start) > limit {
			return os.ErrDeadlineExceeded
		}
		return nil
	}})
}

func (g *Gate) lock(watch wait.Watch) bool {
	g.mu.Lock()
	atomic.StoreUint32(&g.arena.Swapping, 1)
	clients := g.arena.states()
	for i := range clients {
		client := &clients[i]
		if wait.Poll(&client.InGate, watch, func() bool { return atomic.LoadUint32(&client.InGate) == 0 || client.dead() }) != nil {
			g.Unlock()
			return false
		}
	}
	return true
}

// Unlock lets origins in again.
func (g *Gate) Unlock() {
	atomic.StoreUint32(&g.arena.Swapping, 0)
	g.mu.Unlock()
}
