package osc_test

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/topology"
	"github.com/shmrma/shmrma/internal/window"
	"github.com/shmrma/shmrma/osc"
)

// By default a page goes where it is first touched, so these tests let a neighbour do that.

const placedBytes = 1 << 20

// onSeparateNUMANodes runs up to four ranks, each bound to a NUMA node of its own.
func onSeparateNUMANodes(t *testing.T, body func(*testing.T, *comm.Comm), options ...ranks.Option) {
	n := 0
	if !ranks.Inside() {
		nodes, err := topology.AllowedCores()
		check(err)
		if n = min(len(nodes), 4); n < 2 {
			need.Hardware(t, "needs several NUMA nodes")
		}
	}
	ranks.Run(t, n, body, append(options, ranks.Bound(launch.Spread))...)
}

// wantOnOwnNode checks every page that starts within memory.
func wantOnOwnNode(t *testing.T, what string, memory []byte) {
	t.Helper()
	home, page := topology.HomeNode(), os.Getpagesize()
	for at := int(-uintptr(unsafe.Pointer(&memory[0])) % uintptr(page)); at < len(memory); at += page {
		if node, err := topology.NodeOf(unsafe.Pointer(&memory[at])); err != nil || node != home {
			t.Errorf("%s: byte %d of %d is on node %d, want %d (%v)", what, at, len(memory), node, home, err)
			return
		}
	}
}

// touchNeighbours has each rank store to all of the next one's memory.
func touchNeighbours(t *testing.T, w *osc.Window) {
	check(w.Fence())
	theirs, err := osc.SharedQuery[byte](w, (w.Rank()+1)%w.Size())
	check(err)
	clear(theirs)
	check(w.Fence())
}

func TestAllocatedPagesAreOnTheOwnersNUMANode(t *testing.T) {
	onSeparateNUMANodes(t, func(t *testing.T, world *comm.Comm) {
		try := func(what string, size int, allocate func(osc.Comm, int, ...osc.Option) (*osc.Window, []byte, error), options ...osc.Option) {
			w, own, err := allocate(world, size, options...)
			check(err)
			touchNeighbours(t, w)
			if what != "" {
				wantOnOwnNode(t, what, own)
			}
			check(w.Free())
		}
		// Each window reuses the block of the one before, where rank 0 held all parts.
		for range 2 {
			const odd = placedBytes - 100
			try("contiguous", odd, osc.AllocateShared[byte])
			try("allocated", odd*world.Size(), osc.Allocate[byte])
			try("noncontiguous", odd*world.Size(), osc.AllocateShared[byte], osc.Noncontiguous())
		}
		// So small a contiguous window stays with rank 0.
		try("", heap.LargestKept/world.Size(), osc.AllocateShared[byte])
		try("small", heap.LargestKept, osc.Allocate[byte])
	})
}

func TestControlWordsAreOnTheOwnersNUMANode(t *testing.T) {
	onSeparateNUMANodes(t, func(t *testing.T, world *comm.Comm) {
		const counters = 2048
		w, _, err := osc.Allocate[int64](world, 1, osc.WithNotifications(counters))
		check(err)
		engine, err := window.Lookup(uint64(w.ID()))
		check(err)
		next := (w.Rank() + 1) % w.Size()
		check(w.Fence())
		for counter := range counters {
			check(w.Notify(next, counter))
		}
		// Reading shared memory allocates it too.
		clients := &engine.Targets[next].Client.Arena.Clients
		if last := &clients[len(clients)-1]; last.InGate != 0 {
			t.Error("a client that does not exist is in the gate")
		}
		check(w.Fence())

		own := &engine.Targets[w.Rank()]
		wantOnOwnNode(t, "control block", unsafe.Slice((*byte)(unsafe.Pointer(own.Control)), syncblock.ControlSize(int(own.Lines))))
		wantOnOwnNode(t, "arena", unsafe.Slice((*byte)(unsafe.Pointer(own.Client.Arena)), unsafe.Sizeof(arena.Arena{})))
		check(w.Free())
	})
}

func TestAdoptedPagesStayOnTheOwnersNUMANode(t *testing.T) {
	onSeparateNUMANodes(t, func(t *testing.T, world *comm.Comm) {
		own, err := unix.Mmap(-1, 0, placedBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		check(err)
		clear(own[:placedBytes/2]) // the rest has no pages yet
		w, err := osc.Create(world, own)
		check(err)
		touchNeighbours(t, w)
		wantOnOwnNode(t, "adopted", own)
		check(w.Free())
		clear(own)
		wantOnOwnNode(t, "released", own)
	}, adoptable)
}
