// Package arena holds the words by which the processes of a node share one
// owner's memory safely: the stripes, which make accumulates atomic on every route;
// the gate, which keeps CMA out while pages are swapped; and the queue, where a thread
// that is waiting saves its peers their system calls.
//
// Each process has one Arena, at the start of its heap. Every process that maps
// it, the owner included, is a numbered visitor and writes only its own lines, so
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
	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/wire"
)

// The shape of an arena.
const (
	Stripes     = 64
	StripeShift = 16 // a stripe guards every 64th granule of 64 KiB
	MaxVisitors = 1024
	GoSlots     = 48 // one for each P; further Ps take the stripe's lock
	CSlots      = 16 // one for each thread of the C fast path, after Go's

	magic = 0x616d726d6873 // "shmrma"
)

// Arena is shared between processes.
type Arena struct {
	Magic    uint64
	Version  uint32
	PageSize uint32
	Admitted uint32 // entries of Visitors that have ever been in use
	KeepShut uint32 // visitors that membarrier does not reach; while there are any, no stripe may open
	Swapping uint32 // the gate is shut
	_        [arch.LineSize - 28]byte
	Stripes  [Stripes]Stripe
	Visitors [MaxVisitors]Visitor
	Queue    Queue
}

// Visitor is one process's part of an arena.
type Visitor struct {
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

// Guest is a visitor's handle on an arena.
type Guest struct {
	Arena   *Arena
	Visitor *Visitor
	ID      uint32 // the visitor's index plus one, plus MaxVisitors for each earlier user of that index
}

// Init prepares a zeroed arena.
func (a *Arena) Init() {
	a.Magic, a.Version, a.PageSize = magic, wire.Version.Mapped[wire.Nodes], uint32(os.Getpagesize())
}

// Admit gives a new visitor its ID. Only the owner calls it.
func (a *Arena) Admit() (uint32, error) {
	for {
		n := atomic.LoadUint32(&a.Admitted)
		if n == MaxVisitors {
			return 0, fault.New(fault.ErrResources, "more than %d processes on one node", MaxVisitors)
		}
		if atomic.CompareAndSwapUint32(&a.Admitted, n, n+1) {
			return n + 1, nil
		}
	}
}

// Bury records that a visitor has died, which voids its holds.
func (a *Arena) Bury(id uint32) {
	a.Queue.reclaim(id) // or its last write could land on that of the stripe's next holder
	atomic.StoreUint32(&a.visitor(id).Dead, 1)
	a.Reopen(id)
}

// Replace gives the entry of a buried visitor to a new one, and returns its ID. Only the owner calls it.
//
// The ID differs from the old one, so whoever has seen the dead visitor hold a
// stripe, and only now tries to take it, cannot take it from the new one.
func (a *Arena) Replace(buried uint32) uint32 {
	for i := range a.Stripes {
		atomic.CompareAndSwapUint32(&a.Stripes[i].Holder, buried, 0)
	}
	v := a.visitor(buried)
	for i := range v.Slots {
		atomic.StoreUint32(&v.Slots[i].Stripe, 0)
	}
	atomic.StoreUint32(&v.InGate, 0)
	atomic.StoreUint32(&v.Dead, 0)
	return cmp.Or(buried+MaxVisitors, MaxVisitors) // zero stands for nobody
}

// Visit checks a mapped arena and returns the handle of the visitor with this ID.
func (a *Arena) Visit(id uint32) (Guest, error) {
	if a.Magic != magic || a.PageSize != uint32(os.Getpagesize()) || id == 0 {
		return Guest{}, fault.New(fault.ErrProtocol, "arena with magic %#x and %d-byte pages, visitor %d", a.Magic, a.PageSize, id)
	}
	version := wire.Version
	version.Mapped[wire.Nodes] = a.Version
	return Guest{a, a.visitor(id), id}, wire.CheckVersion(version)
}

func (a *Arena) visitor(id uint32) *Visitor { return &a.Visitors[(id-1)%MaxVisitors] }

func (a *Arena) visitors() []Visitor { return a.Visitors[:atomic.LoadUint32(&a.Admitted)] }

func (v *Visitor) dead() bool { return atomic.LoadUint32(&v.Dead) != 0 }
