package arena

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/wait"
)

var errImpatient = errors.New("had to wait")

// impatient turns any wait into an error.
var impatient = wait.Watch{Check: func() error { return errImpatient }}

// A site is an arena and some memory that it guards.
type site struct {
	Arena
	cells [2]uint64
	stop  atomic.Bool
}

func admit(t *testing.T, a *Arena) *Client {
	t.Helper()
	id, err := a.Admit()
	child.Must(t, err)
	g, err := a.Client(id)
	child.Must(t, err)
	return &g
}

// alone returns two clients of a private arena.
func alone(t *testing.T) (first, second *Client) {
	a := new(Arena)
	a.Init()
	return admit(t, a), admit(t, a)
}

const clientID = 2

// withClient runs body in a second process that is a client of the owner's site.
func withClient(t *testing.T, body func(*site, *Client, child.Conn)) (*site, *Client, *child.Process) {
	JoinBarriers()
	s, client := shared.Start(t, func(s *site, parent child.Conn) {
		parent.Hear()
		body(s, admit(t, &s.Arena), parent)
	})
	s.Init()
	owner := admit(t, &s.Arena)
	client.Tell(0)
	return s, owner, client
}

// wantBlockedUntil checks that action ends only once release has begun.
func wantBlockedUntil(t *testing.T, action, release func()) {
	t.Helper()
	var ended atomic.Bool
	go func() {
		action()
		ended.Store(true)
	}()
	time.Sleep(20 * time.Millisecond)
	if ended.Load() {
		t.Fatal("it did not wait")
	}
	release()
	shared.Eventually(t, "the blocked call", ended.Load)
}

func TestAdmitsUpToTheLimit(t *testing.T) {
	a := new(Arena)
	a.Init()
	for i := range MaxClients {
		if g := admit(t, a); g.State != &a.Clients[i] || g.ID != uint32(i+1) {
			t.Fatalf("client %d has the ID %d, or another's lines", i, g.ID)
		}
	}
	_, err := a.Admit()
	child.WantError(t, err, rmaerr.ErrResources, "1024 processes")
}

func TestAReplacementInheritsNothing(t *testing.T) {
	owner, dead := alone(t)
	a := owner.Arena
	child.Must(t, owner.KeepShut(dead.ID))
	child.Must(t, errors.Join(dead.Lock(1, impatient), dead.EnterGate(impatient)))
	dead.State.Slots[0].Stripe = 2
	a.MarkDead(dead.ID)
	next, err := a.Client(a.Replace(dead.ID))
	child.Must(t, err)
	if next.State != dead.State || next.ID == dead.ID || a.Admitted != 2 {
		t.Fatalf("client %d is replaced by %d, with %d entries in use", dead.ID, next.ID, a.Admitted)
	}
	if *next.State != (ClientState{}) || a.KeepShut != 0 {
		t.Fatalf("the dead client's marks remain, or it keeps the stripes shut (%d)", a.KeepShut)
	}
	child.Must(t, next.Lock(1, impatient))
	child.WantError(t, owner.Lock(1, impatient), errImpatient, "")
}

func TestIDsSkipZeroWhenTheyWrap(t *testing.T) {
	a := new(Arena)
	const last = 1<<32 - MaxClients
	if id := a.Replace(last); id == 0 || a.state(id) != a.state(last) {
		t.Fatalf("client %d is replaced by %d", uint32(last), id)
	}
}

func TestVisitRefusesAForeignArena(t *testing.T) {
	for cause, spoil := range map[string]func(*Arena, *uint32){
		"magic 0x1 ": func(a *Arena, _ *uint32) { a.Magic = 1 },
		"512-byte":   func(a *Arena, _ *uint32) { a.PageSize = 512 },
		"999":        func(a *Arena, _ *uint32) { a.Version = 999 },
		"client 0":   func(_ *Arena, id *uint32) { *id = 0 },
	} {
		g, _ := alone(t)
		spoil(g.Arena, &g.ID)
		_, err := g.Arena.Client(g.ID)
		child.WantError(t, err, rmaerr.ErrProtocol, cause)
	}
}

func TestStripesAndSlotsFillWholeLines(t *testing.T) {
	var a *Arena
	for name, size := range map[string]uintptr{
		"header": unsafe.Offsetof(a.Stripes), "queue": unsafe.Offsetof(a.Queue.Lanes), "stripe": unsafe.Sizeof(Stripe{}),
		"client": unsafe.Offsetof(a.Clients[0].Slots), "slot": unsafe.Sizeof(Slot{}),
	} {
		if size != arch.LineSize {
			t.Errorf("a %s has %d bytes, want %d", name, size, arch.LineSize)
		}
	}
}
