package arena

import (
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/wait"
)

const (
	granule = 1 << StripeShift
	// The tests' element, as its owner sees it.
	index             = 5
	address           = index * granule
	stripe  StripeSet = 1 << index
	all               = ^StripeSet(0)
)

func needBarriers(t *testing.T) {
	if !JoinBarriers() {
		need.Missing(t, "the kernel refuses membarrier")
	}
}

// single does one update as the engine does, and reports whether it took the lock.
func single(t *testing.T, g *Client, update func()) (locked bool) {
	if slot := g.Announce(address); slot != nil {
		update()
		slot.Withdraw()
		return false
	}
	held, err := g.LockSingle(address, wait.Watch{})
	child.Must(t, err)
	update()
	g.Unlock(held)
	return true
}

// open returns how many single elements took the lock before one did not, or limit.
func open(t *testing.T, g *Client, limit int) (run int) {
	for run < limit && single(t, g, func() {}) {
		run++
	}
	return run
}

func wantFree(t *testing.T, g *Client, set StripeSet) {
	t.Helper()
	child.Must(t, g.Lock(set, impatient))
	g.Unlock(set)
}

func TestStripesOfCoversExactlyItsBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		near := func(granules int, label string) int {
			return max(1, rapid.IntRange(0, granules).Draw(t, label)*granule+rapid.IntRange(-2, 2).Draw(t, "off"))
		}
		start, size := uint64(near(1<<30, "start")), near(2*Stripes, "size")
		want := StripeSet(1) << stripeOf(start+uint64(size)-1)
		for at := 0; at < size; at += granule {
			want |= 1 << stripeOf(start+uint64(at))
		}
		if got := StripesOf(start, size); got != want {
			t.Fatalf("got %064b, want %064b", got, want)
		}
	})
}

func TestEachShuttingDoublesTheRunThatOpens(t *testing.T) {
	needBarriers(t)
	g, _ := alone(t)
	for _, want := range []int{257, 513, 1025} {
		if run := open(t, g, 2*want); run != want {
			t.Errorf("open after %d elements, want %d", run, want)
		}
		wantFree(t, g, stripe)
	}
}

func TestMixedTrafficNeverOpens(t *testing.T) {
	g, _ := alone(t)
	for range 10 {
		if run := open(t, g, FirstRunToOpen); run != FirstRunToOpen {
			t.Fatalf("open after %d elements", run)
		}
		wantFree(t, g, stripe)
	}
}

func TestKeepShutIsForGood(t *testing.T) {
	needBarriers(t)
	owner, g := alone(t)
	const limit = 16 * FirstRunToOpen
	open(t, g, limit)
	child.Must(t, owner.KeepShut(g.ID))
	if run := open(t, g, limit); run != limit {
		t.Errorf("open after %d elements", run)
	}
}

func TestHardwareAndPlainUpdatesLoseNothing(t *testing.T) {
	needBarriers(t)
	s, owner, client := withClient(t, func(s *site, g *Client, parent child.Conn) {
		var added uintptr
		for ; !s.stop.Load(); added++ {
			single(t, g, func() { atomic.AddUint64(&s.cells[0], 1) })
		}
		parent.Tell(added)
	})
	shuttings := shared.Rounds(200)
	for range shuttings {
		shared.Eventually(t, "the stripe to open", func() bool { return atomic.LoadUint32(&s.Stripes[index].Mode) == Open })
		child.Must(t, owner.Lock(stripe, wait.Watch{}))
		s.Stripes[index].Shuttings = 0
		// A slow plain update, which any concurrent atomic falls into.
		old := s.cells[0]
		time.Sleep(50 * time.Microsecond)
		s.cells[0] = old + 1
		owner.Unlock(stripe)
	}
	s.stop.Store(true)
	if want := uint64(client.Hear()) + uint64(shuttings); s.cells[0] != want {
		t.Errorf("the sum is %d, want %d", s.cells[0], want)
	}
	client.Wait()
}

func TestShuttingWaitsForEverySlotOfItsStripe(t *testing.T) {
	needBarriers(t)
	for _, thread := range []int{0, GoSlots + CSlots - 1} {
		owner, g := alone(t)
		open(t, g, 2*FirstRunToOpen)
		g.State.Slots[1].Stripe = index + 2 // another stripe's
		slot := &g.State.Slots[thread].Stripe
		*slot = index + 1
		child.WantError(t, owner.Lock(all, impatient), errImpatient, "")
		wantFree(t, g, all&^stripe)
		// The failed attempt has not made the stripe look shut.
		wantBlockedUntil(t, func() { _ = owner.Lock(stripe, wait.Watch{}) }, func() { atomic.StoreUint32(slot, 0) })
	}
}

func TestFailedLockKeepsOnlyOthersHolds(t *testing.T) {
	owner, g := alone(t)
	child.Must(t, g.Lock(stripe, impatient))
	child.WantError(t, owner.Lock(all, impatient), errImpatient, "")
	wantFree(t, g, all&^stripe)
	_, err := owner.LockSingle(address, impatient)
	child.WantError(t, err, errImpatient, "")
}

func TestDeadClientsHoldsAreVoid(t *testing.T) {
	for name, hold := range map[string]func(*testing.T, *Client){
		"lock": func(t *testing.T, g *Client) { child.Must(t, g.Lock(stripe, impatient)) },
		"slot": func(t *testing.T, g *Client) {
			open(t, g, 2*FirstRunToOpen)
			g.State.Slots[0].Stripe = index + 1
		},
	} {
		t.Run(name, func(t *testing.T) {
			needBarriers(t)
			s, owner, client := withClient(t, func(_ *site, g *Client, parent child.Conn) {
				hold(t, g)
				parent.Tell(0)
				parent.AwaitHangup()
			})
			client.Hear()
			client.Kill()
			child.WantError(t, owner.Lock(stripe, impatient), errImpatient, "")
			s.MarkDead(clientID)
			wantFree(t, owner, stripe)
		})
	}
}
