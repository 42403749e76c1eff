package arena

import (
	"math/bits"
	"sync/atomic"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/wait"
)

// The atomicity protocol.
//
// An aligned single element is updated by a hardware atomic. Everything else
// (vector kernels, odd elements, read-modify-write by CMA) is a plain update under
// the stripe's lock. The stripe's mode keeps the two apart:
//
//   - Shut: hardware atomics take the lock too.
//   - Open: they do not. A thread writes the stripe into its own Slot, reads the
//     mode, updates the element and clears the Slot. A plain updater must first shut
//     the stripe: it sets Shutting, calls membarrier, and waits for the Slots.
//
// A long run of single elements opens a stripe, and each shutting doubles the run
// that it takes, so a stripe with mixed traffic stays shut.
//
// Ordering: the announcer has no barrier between its store to the Slot and its load
// of the mode. membarrier supplies one, at some point of the announcer's program:
// if after the store, the shutter sees the Slot; if before, the announcer sees
// Shutting. Clearing the Slot, unlocking and opening are releases; the loads of the
// Slot and of the mode, and locking, are acquires. So each update sees the last.

// The modes of a stripe.
const (
	Shut = iota
	Open
	Shutting // remains only if the shutter died, and its successor starts over
)

// The run of single elements that opens a stripe.
const (
	FirstRunToOpen = 256
	MostDoublings  = 12
)

// Stripe is a lock and a mode. Run and Shuttings belong to the holder.
type Stripe struct {
	Holder    uint32 // a Client's ID, or zero
	Mode      uint32
	Run       uint32 // single elements since the last plain update
	Shuttings uint32
	_         [arch.LineSize - 16]byte
}

// StripeSet has a bit for each stripe.
type StripeSet uint64

// stripeOf returns the index of the stripe that guards an address of the owner's.
func stripeOf(address uint64) uint32 { return uint32(address>>StripeShift) % Stripes }

// StripesOf returns the stripes that guard size bytes, at least one, at address.
func StripesOf(address uint64, size int) StripeSet {
	granules := (address+uint64(size)-1)>>StripeShift - address>>StripeShift + 1
	return StripeSet(bits.RotateLeft64(1<<min(granules, Stripes)-1, int(stripeOf(address))))
}

// Announce tries to permit one hardware atomic at address without the lock. Unless
// it returns nil, the caller must do that one update and call Withdraw. The
// goroutine keeps its P, and so its Slot, in between.
func (c *Client) Announce(address uint64) *Slot {
	if p := Pin(); c.Announced(p, address) {
		return &c.State.Slots[p]
	}
	Unpin()
	return nil
}

// Pin, Announced and Unpin are the parts of Announce, each small enough to be inlined.

// Pin keeps the goroutine on its P, whose number it returns. It must not block or fault until Unpin.
func Pin() uint { return uint(procPin()) }

// Unpin undoes Pin.
func Unpin() { procUnpin() }

// Announced reports whether the Slot of P now permits a hardware atomic at address.
func (c *Client) Announced(p uint, address uint64) bool {
	if p >= GoSlots {
		return false
	}
	slot, index := &c.State.Slots[p].Stripe, stripeOf(address)
	arch.StoreRelease32(slot, index+1)
	if atomic.LoadUint32(&c.Arena.Stripes[index].Mode) == Open {
		if raceDetector {
			raceAcquire()
		}
		return true
	}
	arch.StoreRelease32(slot, 0)
	return false
}

// Withdraw ends what Announce began.
func (s *Slot) Withdraw() {
	if raceDetector {
		raceRelease()
	}
	arch.StoreRelease32(&s.Stripe, 0)
	procUnpin()
}

// LockSingle permits one hardware atomic at address, until Unlock of the result.
func (c *Client) LockSingle(address uint64, watch wait.Watch) (StripeSet, error) {
	index := stripeOf(address)
	s := &c.Arena.Stripes[index]
	if err := c.acquire(s, watch); err != nil {
		return 0, err
	}
	c.countSingle(s)
	return 1 << index, nil
}

// TryLockSingle is LockSingle, but returns no stripe rather than wait.
func (c *Client) TryLockSingle(address uint64) StripeSet {
	index := stripeOf(address)
	s := &c.Arena.Stripes[index]
	if !atomic.CompareAndSwapUint32(&s.Holder, 0, c.ID) {
		return 0
	}
	c.countSingle(s)
	return 1 << index
}

func (c *Client) countSingle(s *Stripe) {
	raceAcquire()
	s.Run++
	if s.Run > FirstRunToOpen<<min(s.Shuttings, MostDoublings) && atomic.LoadUint32(&c.Arena.KeepShut) == 0 {
		s.Run = 0
		arch.StoreRelease32(&s.Mode, Open)
	}
}

// TryLock is Lock for the stripe of one address, but returns no stripe rather than wait.
func (c *Client) TryLock(address uint64) StripeSet {
	index := stripeOf(address)
	s := &c.Arena.Stripes[index]
	if !atomic.CompareAndSwapUint32(&s.Holder, 0, c.ID) {
		return 0
	}
	if atomic.LoadUint32(&s.Mode) != Shut {
		arch.StoreRelease32(&s.Holder, 0)
		return 0
	}
	s.Run = 0
	raceAcquire()
	return 1 << index
}

// Lock permits plain updates under the given stripes, until Unlock.
func (c *Client) Lock(set StripeSet, watch wait.Watch) error {
	for rest := set; rest != 0; rest &= rest - 1 {
		index := bits.TrailingZeros64(uint64(rest))
		s := &c.Arena.Stripes[index]
		if err := c.acquire(s, watch); err != nil {
			c.Unlock(set &^ rest)
			return err
		}
		s.Run = 0
		if atomic.LoadUint32(&s.Mode) == Shut {
			continue
		}
		if err := c.shut(index, watch); err != nil {
			c.Unlock(set &^ (rest & (rest - 1)))
			return err
		}
	}
	raceAcquire()
	return nil
}

// Unlock releases stripes. Holds are short, so waiters poll and need no wake-up.
func (c *Client) Unlock(set StripeSet) {
	if raceDetector {
		raceRelease()
	}
	for ; set != 0; set &= set - 1 {
		arch.StoreRelease32(&c.Arena.Stripes[bits.TrailingZeros64(uint64(set))%Stripes].Holder, 0)
	}
}

// KeepShut shuts every stripe until Reopen of the same ID, before the owner admits a client that lacks membarrier.
func (c *Client) KeepShut(id uint32) error {
	if atomic.SwapUint32(&c.Arena.state(id).keepsShut, 1) == 0 {
		atomic.AddUint32(&c.Arena.KeepShut, 1)
	}
	const all = ^StripeSet(0)
	err := c.Lock(all, wait.Watch{})
	if err == nil {
		c.Unlock(all)
	}
	return err
}

func (c *Client) acquire(s *Stripe, watch wait.Watch) error {
	if atomic.CompareAndSwapUint32(&s.Holder, 0, c.ID) {
		return nil
	}
	return wait.Poll(&s.Holder, watch, func() bool {
		watch.RunJobs() // the holder may be waiting for just that
		holder := atomic.LoadUint32(&s.Holder)
		return (holder == 0 || c.Arena.state(holder).dead()) && atomic.CompareAndSwapUint32(&s.Holder, holder, c.ID)
	})
}

func (c *Client) shut(index int, watch wait.Watch) error {
	s := &c.Arena.Stripes[index]
	atomic.StoreUint32(&s.Mode, Shutting)
	if err := barrierEverywhere(); err != nil {
		return err
	}
	clients := c.Arena.states()
	for i := range clients {
		client := &clients[i]
		for j := range client.Slots {
			slot := &client.Slots[j].Stripe
			drained := func() bool { return atomic.LoadUint32(slot) != uint32(index)+1 || client.dead() }
			if err := wait.Poll(slot, watch, drained); err != nil {
				return err
			}
		}
	}
	s.Shuttings++
	atomic.StoreUint32(&s.Mode, Shut)
	return nil
}
