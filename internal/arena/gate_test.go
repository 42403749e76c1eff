package arena

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/wait"
)

// The first cell says whether a swap is under way, and the second counts the origin's passes.
func TestNobodyIsInTheGateDuringASwap(t *testing.T) {
	s, _, origin := withClient(t, func(s *site, g *Client, _ child.Conn) {
		for !s.stop.Load() {
			child.Must(t, g.EnterGate(wait.Watch{}))
			for range 100 {
				if atomic.LoadUint64(&s.cells[0]) != 0 {
					t.Error("inside the gate during a swap")
					break
				}
			}
			g.LeaveGate()
			atomic.AddUint64(&s.cells[1], 1)
		}
	})
	gate := s.Gate()
	for range shared.Rounds(200) {
		passes := atomic.LoadUint64(&s.cells[1])
		shared.Eventually(t, "the origin to pass", func() bool { return atomic.LoadUint64(&s.cells[1]) > passes })
		gate.Lock()
		atomic.StoreUint64(&s.cells[0], 1)
		runtime.Gosched()
		atomic.StoreUint64(&s.cells[0], 0)
		gate.Unlock()
	}
	s.stop.Store(true)
	origin.Wait()
}

func TestSwapWaitsForEveryThreadInTheGate(t *testing.T) {
	_, g := alone(t)
	child.Must(t, g.EnterGate(impatient))
	child.Must(t, g.EnterGate(impatient))
	g.LeaveGate()
	wantBlockedUntil(t, g.Arena.Gate().Lock, g.LeaveGate)
}

func TestSwapThatGivesUpLeavesTheGateOpen(t *testing.T) {
	_, g := alone(t)
	gate := g.Arena.Gate()
	child.Must(t, g.EnterGate(impatient))
	if gate.LockWithin(time.Millisecond) {
		t.Fatal("locked with an origin inside")
	}
	child.Must(t, g.EnterGate(impatient))
	g.LeaveGate()
	g.LeaveGate()
	if !gate.LockWithin(0) {
		t.Fatal("gave up on an empty gate")
	}
}

func TestOriginThatGivesUpIsNotInTheGate(t *testing.T) {
	_, g := alone(t)
	gate := g.Arena.Gate()
	gate.Lock()
	child.WantError(t, g.EnterGate(impatient), errImpatient, "")
	if g.State.InGate != 0 {
		t.Errorf("%d threads are in the gate", g.State.InGate)
	}
	gate.Unlock()
	child.Must(t, g.EnterGate(impatient))
}

func TestSwapGoesOnWhenAnOriginDiesInTheGate(t *testing.T) {
	s, _, origin := withClient(t, func(_ *site, g *Client, parent child.Conn) {
		child.Must(t, g.EnterGate(impatient))
		parent.Tell(0)
		parent.AwaitHangup()
	})
	origin.Hear()
	origin.Kill()
	wantBlockedUntil(t, s.Gate().Lock, func() { s.MarkDead(clientID) })
}
