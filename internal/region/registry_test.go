package region

import (
	"bytes"
	"errors"
	"runtime"
	"testing"
	"time"
	"unsafe"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/testing/child"
)

// A gate lets a test act before each swap of pages.
type gate struct{ before func() }

func (g *gate) Lock()   { g.before() }
func (g *gate) Unlock() {}

func adopting(t *testing.T, policy settings.Adoption, beforeSwap func()) *Registry {
	n := newNode(t)
	n.Space, n.NoAdoption = adopt.NewSpace(&gate{beforeSwap})
	child.Must(t, n.NoAdoption)
	return NewRegistry(n, new(Table), policy)
}

func attach(t *testing.T, g *Registry, memory []byte) (start uint64) {
	t.Helper()
	child.Must(t, g.Attach(unsafe.Pointer(&memory[0]), len(memory)))
	return uint64(uintptr(unsafe.Pointer(&memory[0])))
}

func wantState(t *testing.T, g *Registry, address uint64, want State) Region {
	t.Helper()
	r, err := g.Find(address)
	if err != nil || r.State != want {
		t.Fatalf("got state %d and %v, want state %d", r.State, err, want)
	}
	return r
}

// inSegment reads what a peer would find at an address of the owner's.
func inSegment(t *testing.T, g *Registry, address uint64) byte {
	var value [1]byte
	_, err := unix.Pread(g.node.Space.Segment().Fd(), value[:], int64(address))
	child.Must(t, err)
	return value[0]
}

func TestPolicyDecidesWhenToAdopt(t *testing.T) {
	for policy, want := range map[settings.Adoption]struct {
		attached, asked State
		refusal         error
		peerReads       byte
	}{
		settings.AdoptAuto:   {Private, Adopted, nil, 7},
		settings.AdoptAlways: {Adopted, Adopted, nil, 7},
		settings.AdoptNever:  {Refused, Refused, errNever, 0},
	} {
		g, memory := adopting(t, policy, func() {}), bytes.Repeat([]byte{7}, 1<<17)
		start := attach(t, g, memory)
		wantState(t, g, start, want.attached)
		if err, kept := g.Adopt(start+1), g.Refusal(start); !errors.Is(err, want.refusal) || !errors.Is(kept, want.refusal) {
			t.Errorf("%v: got %v and then %v, want %v", policy, err, kept, want.refusal)
		}
		wantState(t, g, start, want.asked)
		if got := inSegment(t, g, start); got != want.peerReads {
			t.Errorf("%v: a peer reads %d", policy, got)
		}
		child.Must(t, g.Detach(unsafe.Pointer(&memory[0])))
		if inSegment(t, g, start) != 0 || memory[0] != 7 {
			t.Errorf("%v: the memory is still shared, or has changed", policy)
		}
	}
}

func TestHeapMemoryNeedsNoAdoption(t *testing.T) {
	g := adopting(t, settings.AdoptAlways, func() { t.Error("swapped pages") })
	block, err := g.node.Heap.Alloc(1000)
	child.Must(t, err)
	start := attach(t, g, block.Bytes()[100:])
	child.Must(t, g.Adopt(start))
	if r := wantState(t, g, start, BornShared); r.Place.Offset != block.Offset+100 {
		t.Errorf("offset %d, want %d", r.Place.Offset, block.Offset+100)
	}
}

func TestRefusalLastsUntilAdoptionSucceeds(t *testing.T) {
	child.Run(t, func() {
		g := adopting(t, settings.AdoptAuto, func() {})
		defer g.Close()
		start := attach(t, g, make([]byte, 1<<17))
		restore := child.Limit(t, unix.RLIMIT_NOFILE, 0)
		err := g.Adopt(start)
		restore()
		child.WantError(t, err, adopt.ErrRefused, "too many open files")
		child.WantError(t, g.Refusal(start), adopt.ErrRefused, "too many open files")
		wantState(t, g, start, Refused)
		child.Must(t, g.Adopt(start))
		child.Must(t, g.Refusal(start))
		wantState(t, g, start, Adopted)
	})
}

func TestOnlyMemoryThatStaysSharedIsKeptFromTheCollector(t *testing.T) {
	const size = 12 << 20 // more than one swap moves
	for name, test := range map[string]struct {
		failAdopting, failReleasing bool
	}{"released": {}, "stuck adopting": {failAdopting: true}, "stuck releasing": {failReleasing: true}} {
		t.Run(name, func(t *testing.T) {
			child.Run(t, func() {
				time.Sleep(time.Nanosecond) // The first timer needs descriptors.
				swapsLeft, restore := -1, func() {}
				g := adopting(t, settings.AdoptAuto, func() {
					if swapsLeft--; swapsLeft == 0 {
						restore = child.Limit(t, unix.RLIMIT_NOFILE, 0)
					}
				})
				memory := bytes.Repeat([]byte{1}, size)
				start, alive := attach(t, g, memory), weak.Make(&memory[0])
				if test.failAdopting {
					swapsLeft = 2
					child.WantError(t, g.Adopt(start), adopt.ErrStillShared, "")
				} else {
					child.Must(t, g.Adopt(start))
				}
				if test.failReleasing {
					swapsLeft = 1
				}
				g.Close()
				for range 3 {
					runtime.GC()
				}
				if kept := alive.Value() != nil; kept != (test.failAdopting || test.failReleasing) {
					t.Errorf("kept is %v", kept)
				}
				restore()
				for start := time.Now(); alive.Value() != nil; runtime.GC() {
					if time.Sleep(10 * time.Millisecond); time.Since(start) > 2*time.Minute {
						t.Fatal("the release was not retried")
					}
				}
			})
		})
	}
}

func TestMisuseIsAnError(t *testing.T) {
	g := adopting(t, settings.AdoptAuto, func() {})
	child.WantError(t, g.Attach(pointer(0), -1), rmaerr.ErrArgument, "-1 bytes")
	child.Must(t, g.Attach(pointer(0), 8))
	child.WantError(t, g.Detach(pointer(1)), rmaerr.ErrRange, "no attachment starts")
	child.WantError(t, g.Adopt(address(8)), rmaerr.ErrRange, "not attached")
	// The agent may still hold a request from a peer that has died.
	g.Close()
	child.WantError(t, g.Adopt(address(0)), rmaerr.ErrFreed, "")
	child.WantError(t, g.Attach(pointer(0), 8), rmaerr.ErrFreed, "")
}
