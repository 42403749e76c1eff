package arena

import (
	"sync"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/wait"
)

// The freeze stops only the owner's threads. The gate stops other processes from
// writing by CMA to pages that have been copied and are about to be replaced.
//
// Ordering: an origin raises InGate and then reads Swapping; the owner sets
// Swapping and then reads InGate. All four are sequentially consistent, so one of
// them sees the other. Leaving is a release, after the system call has returned.

// EnterGate returns once no swap is under way, and keeps swaps out until LeaveGate.
func (g *Guest) EnterGate(watch wait.Watch) error {
	swapping := &g.Arena.Swapping
	for {
		atomic.AddUint32(&g.Visitor.InGate, 1)
		if atomic.LoadUint32(swapping) == 0 {
			return nil
		}
		g.LeaveGate()
		if err := wait.Poll(swapping, watch, func() bool { return atomic.LoadUint32(swapping) == 0 }); err != nil {
			return err
		}
	}
}

// LeaveGate undoes EnterGate.
func (g *Guest) LeaveGate() { atomic.AddUint32(&g.Visitor.InGate, ^uint32(0)) }

// Gate returns the owner's side of the gate. The owner makes only one.
func (a *Arena) Gate() sync.Locker { return &gate{arena: a} }

type gate struct {
	mu    sync.Mutex
	arena *Arena
}

func (g *gate) Lock() {
	g.mu.Lock()
	atomic.StoreUint32(&g.arena.Swapping, 1)
	visitors := g.arena.visitors()
	for i := range visitors {
		v := &visitors[i]
		// Without a Check, the wait cannot fail.
		_ = wait.Poll(&v.InGate, wait.Watch{}, func() bool { return atomic.LoadUint32(&v.InGate) == 0 || v.dead() })
	}
}

func (g *gate) Unlock() {
	atomic.StoreUint32(&g.arena.Swapping, 0)
	g.mu.Unlock()
}
