// Package arena holds the locks and the queue by which the processes of a node share
// one owner's memory safely: the stripes, which make accumulates atomic on every route;
// the gate, which keeps CMA out while pages are swapped; and the queue, where a thread
// that is waiting saves its peers their system calls.
//
// Each process has one Arena, at the start of its heap. Every process that maps
// it, the owner included, is a numbered client and writes only its own lines, so
// a hold names its holder and a dead holder's can be broken.
//
// Locks nest in this order: epoch lock, stripes ascending, gate, freeze. Nobody
// waits for an agent while holding a stripe or the gate.
package arena

import (
	"cmp"
	"os"
	"sync/atomic"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// The shape of an arena.
const (
	Stripes     = 64
	StripeShift = 16 // a stripe guards every 64th granule of 64 KiB
	MaxClients  = 1024
	GoSlots     = 48 // one for each P; further Ps take the stripe's lock
	CSlots      = 16 // one for each thread of the C fast path, after Go's

	magic = 0x616d726d6873 // "shmrma"
)

// Arena is shared between processes.
type Arena struct {
	Magic    uint64
	Version  uint32
	PageSize uint32
	Admitted uint32 // entries of Clients that have ever been in use
	KeepShut uint32 // clients that membarrier does not reach; while there are any, no stripe may open
	Swapping uint32 // the gate is shut
	_        [arch.LineSize - 28]byte
	Stripes  [Stripes]Stripe
	Clients  [MaxClients]ClientState
	Queue    Queue
}

// ClientState is one process's part of an arena.
type ClientState struct {
	InGate    uint32 // threads inside the gate
	Dead      uint32 // set by the owner's agent
	keepsShut uint32 // it counts in KeepShut
	_         [arch.LineSize - 12]byte
	Slots     [GoSlots + CSlots]Slot
}

// Slot announces one thread's hardware atomic: its stripe's index plus one, or zero.
type Slot struct {
	Stripe uint32
	_      [arch.LineSize - 4]byte
}

// Client is one process's handle on an arena.
type Client struct {
	Arena *Arena
	State *ClientState
	ID    uint32 // the client's index plus one, plus MaxClients for each earlier user of that index
}

// Init prepares a zeroed arena.
func (a *Arena) Init() {
	a.Magic, a.Version, a.PageSize = magic, wire.Version.Mapped[wire.Nodes], uint32(os.Getpagesize())
}

// Admit gives a new client its ID. Only the owner calls it.
func (a *Arena) Admit() (uint32, error) {
	for {
		n := atomic.LoadUint32(&a.Admitted)
		if n == MaxClients {
			return 0, rmaerr.New(rmaerr.ErrResources, "more than %d processes on one node", MaxClients)
		}
		if atomic.CompareAndSwapUint32(&a.Admitted, n, n+1) {
			return n + 1, nil
		}
	}
}

// MarkDead records that a client has died, which voids its holds.
func (a *Arena) MarkDead(id uint32) {
	a.Queue.reclaim(id) // or its last write could land on that of the stripe's next holder
	atomic.StoreUint32(&a.state(id).Dead, 1)
	a.Reopen(id)
}

// Replace gives the entry of a dead client to a new one, and returns its ID. Only the owner calls it.
//
// The ID differs from the old one, so whoever has seen the dead client hold a
// stripe, and only now tries to take it, cannot take it from the new one.
func (a *Arena) Replace(dead uint32) uint32 {
	for i := range a.Stripes {
		atomic.CompareAndSwapUint32(&a.Stripes[i].Holder, dead, 0)
	}
	state := a.state(dead)
	for i := range state.Slots {
		atomic.StoreUint32(&state.Slots[i].Stripe, 0)
	}
	atomic.StoreUint32(&state.InGate, 0)
	atomic.StoreUint32(&state.Dead, 0)
	return cmp.Or(dead+MaxClients, MaxClients) // zero stands for nobody
}

// Client checks a mapped arena and returns the handle of the client with this ID.
func (a *Arena) Client(id uint32) (Client, error) {
	if a.Magic != magic || a.PageSize != uint32(os.Getpagesize()) || id == 0 {
		return Client{}, rmaerr.New(rmaerr.ErrProtocol, "arena with magic %#x and %d-byte pages, client %d", a.Magic, a.PageSize, id)
	}
	version := wire.Version
	version.Mapped[wire.Nodes] = a.Version
	return Client{a, a.state(id), id}, wire.CheckVersion(version)
}

func (a *Arena) state(id uint32) *ClientState { return &a.Clients[(id-1)%MaxClients] }

func (a *Arena) states() []ClientState { return a.Clients[:atomic.LoadUint32(&a.Admitted)] }

func (state *ClientState) dead() bool { return atomic.LoadUint32(&state.Dead) != 0 }
