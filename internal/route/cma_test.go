package route

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/transfer"
)

// unmapped is this process, as a target that is reached by CMA.
type unmapped struct {
	Target
	process cma.Process
	memory  []byte
	served  int
}

func newUnmapped(t *testing.T, size int) *unmapped {
	a := new(arena.Arena)
	a.Init()
	id, err := a.Admit()
	child.Must(t, err)
	u := &unmapped{Target: Target{Window: new(Common), Peer: new(node.Peer)}}
	u.Client, err = a.Client(id)
	child.Must(t, err)
	u.memory, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	child.Must(t, err)
	t.Cleanup(func() { _ = unix.Munmap(u.memory) })
	u.process, err = cma.Probe(os.Getpid(), uintptr(u.base()), make([]byte, 8))
	child.Must(t, err)
	a.Queue.AgentCalled = 1 // there is none
	return u
}

func (u *unmapped) base() int { return int(uintptr(unsafe.Pointer(&u.memory[0]))) }

// serve has every offer taken, by the waiting origin itself.
func (u *unmapped) serve() {
	u.Client.Arena.Queue.Presence = arena.Present
	u.Window.Watch.Jobs = u.runJobs
}

func (u *unmapped) runJobs() (wanted, served bool) {
	return u.Client.Arena.Queue.Serve(func(l *arena.Lane) uint8 {
		u.served++
		return transfer.RunLane(l)
	})
}

func (u *unmapped) apply(a transfer.Action, runs []layout.Run, operand []byte) (result []byte, err error) {
	b := &transfer.Batch{Runs: runs}
	for _, run := range runs {
		b.Size += run.Block * run.Count
	}
	result = make([]byte, a.ResultSize(b.Size))
	return result, u.applyByCMA(u.process, a, b, operand[:a.OperandSize(b.Size)], result)
}

func bothWays(t *testing.T, size int, test func(*testing.T, *unmapped)) {
	t.Run("by the kernel", func(t *testing.T) { test(t, newUnmapped(t, size)) })
	t.Run("by a server", func(t *testing.T) {
		u := newUnmapped(t, size)
		u.serve()
		if test(t, u); u.served == 0 {
			t.Error("nothing was served")
		}
	})
}

// randomRuns returns disjoint runs in any order, with gaps on both sides of the 1 KiB that a get reads across.
func randomRuns(random *rand.Rand, base, limit int) (runs []layout.Run) {
	for at := 0; len(runs) == 0 || random.IntN(8) != 0; {
		run := layout.Run{Offset: base + at, Block: 1 + random.IntN(24), Count: 1 + random.IntN(1<<random.IntN(12))}
		run.Stride = run.Block + random.IntN(1<<random.IntN(12))
		if at += run.Stride*run.Count + random.IntN(2<<10); at > limit {
			break
		}
		if random.IntN(3) == 0 {
			run.Offset, run.Stride = run.Offset+run.Stride*(run.Count-1), -run.Stride
		}
		runs = append(runs, run)
	}
	if random.IntN(3) == 0 {
		slices.Reverse(runs)
	}
	return runs
}

func TestUnmappedRunsMatchAPlainLoop(t *testing.T) {
	actions := []transfer.Action{
		{Mode: transfer.Put}, {Mode: transfer.Get}, {Mode: transfer.Accumulate, Op: element.Sum, Kind: element.Uint8}, {Mode: transfer.Accumulate, Op: element.Replace, Kind: element.Uint8},
		{Mode: transfer.Accumulate, Op: element.NoOp, Kind: element.Uint8}, {Mode: transfer.Fetch, Op: element.Sum, Kind: element.Uint8}, {Mode: transfer.Fetch, Op: element.NoOp, Kind: element.Uint8},
	}
	bothWays(t, 5<<20, func(t *testing.T, u *unmapped) {
		source := rand.NewChaCha8([32]byte{})
		random, operand := rand.New(source), make([]byte, 1<<20)
		_, _ = source.Read(u.memory)
		_, _ = source.Read(operand)
		want := slices.Clone(u.memory)
		for round := range 20 * len(actions) {
			a, runs := actions[round%len(actions)], randomRuns(random, u.base(), len(want))
			if len(runs) == 0 {
				continue
			}
			var old []byte
			for _, run := range runs {
				for i := range run.Count * run.Block {
					value := &want[run.Offset-u.base()+i/run.Block*run.Stride+i%run.Block]
					old = append(old, *value)
					if a.Mode == transfer.Put || a.Mode > transfer.Get && a.Op == element.Replace {
						*value = operand[len(old)-1]
					} else if a.Mode > transfer.Get && a.Op == element.Sum {
						*value += operand[len(old)-1]
					}
				}
			}
			result, err := u.apply(a, runs, operand)
			if err != nil || !bytes.Equal(result, old[:len(result)]) || !bytes.Equal(u.memory, want) {
				t.Fatalf("%v on %+v: wrong bytes, or %v", a, runs, err)
			}
		}
	})
}

func TestUnmappedMemoryMayBeUnusable(t *testing.T) {
	page := os.Getpagesize()
	bothWays(t, 4*page, func(t *testing.T, u *unmapped) {
		child.Must(t, unix.Mprotect(u.memory[page:2*page], unix.PROT_NONE))
		child.Must(t, unix.Mprotect(u.memory[3*page:], unix.PROT_READ))
		ones, sum := bytes.Repeat([]byte{1}, 16), transfer.Action{Mode: transfer.Accumulate, Op: element.Sum, Kind: element.Uint8}
		try := func(a transfer.Action, first, stride int, works bool) {
			t.Helper()
			_, err := u.apply(a, []layout.Run{{Offset: u.base() + first, Block: 8, Stride: stride, Count: 2}}, ones)
			if refused := errors.Is(err, cma.ErrFault) || errors.Is(err, rmaerr.ErrRange); works && err != nil || !works && !refused {
				t.Errorf("%v at %d with stride %d: %v", a, first, stride, err)
			}
		}
		try(transfer.Action{Mode: transfer.Get}, page-8, page+8, true) // the bad page is a gap
		try(transfer.Action{Mode: transfer.Get}, page-8, 16, false)
		try(transfer.Action{Mode: transfer.Put}, page, 16, false)
		try(transfer.Action{Mode: transfer.Get}, 3*page, 16, true)
		try(transfer.Action{Mode: transfer.Put}, 3*page, 16, false)
		try(sum, page-8, 16, false)
		try(sum, 2*page, page, false)
		if unread, first := u.memory[page-1], u.memory[2*page]; unread != 0 || first > 1 {
			t.Errorf("updates that failed added %d and %d", unread, first)
		}
	})
}

// The gate stays shut throughout a fork, while the owner's threads run on private pages.
func TestNothingIsOfferedAtAShutGate(t *testing.T) {
	u := newUnmapped(t, 8)
	u.serve()
	u.Client.Arena.Gate().Lock()
	errWaited := errors.New("had to wait")
	u.Window.Watch.Check = func() error { return errWaited }
	_, err := u.apply(transfer.Action{Mode: transfer.Get}, []layout.Run{{Offset: u.base(), Block: 8, Count: 1}}, nil)
	if child.WantError(t, err, errWaited, ""); u.served != 0 {
		t.Error("a request was served")
	}
}
