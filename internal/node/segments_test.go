package node

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

func linked(t *testing.T, caller, owner *Node) *Link {
	owner.Admit(caller.Endpoint)
	link, err := meet(t, caller, owner).Connect()
	must(t, err)
	return link
}

func hold(t *testing.T, link *Link, place Place, size int) unsafe.Pointer {
	mapping, err := link.Hold(place, size)
	must(t, err)
	t.Cleanup(mapping.Release)
	return mapping.At(place.Offset)
}

func TestSegmentsAreFetchedOnFirstUse(t *testing.T) {
	caller, owner := newNode(t, 0, "socket"), newNode(t, 1, "socket")
	link := linked(t, caller, owner)
	offset := int64(os.Getpagesize() + 3)
	for value := range byte(3) {
		segment, err := shm.Create("offered", 2*offset)
		must(t, err)
		_, err = unix.Pwrite(segment.Fd(), []byte{value + 1}, offset)
		must(t, err)
		id := owner.Offer(segment)
		there := hold(t, link, Place{id, uint64(offset)}, 1)
		if got := *(*byte)(there); got != value+1 || owner.Offer(segment) != id {
			t.Errorf("segment %d holds %d, or has a second ID", id, got)
		}
	}
	_, err := link.Hold(Place{Segment: 99}, 1)
	child.WantError(t, err, rmaerr.ErrResources, "offers none with the ID 99")
	must(t, ping(link.peer))
}

func TestAPeersHeapIsPassedOn(t *testing.T) {
	home, owner, caller := newNode(t, 0, "socket"), newNode(t, 1, "socket"), newNode(t, 2, "socket")
	for _, size := range []int{100, 2 << 20, 64 << 20} {
		block, err := home.Heap.AllocData(size)
		must(t, err)
		first, _ := home.Locate(uintptr(block.Pointer), size)
		seen := hold(t, linked(t, owner, home), first, size)
		place, shared := owner.Locate(uintptr(seen)+10, 90)
		if !shared {
			t.Fatalf("a peer's block of %d bytes counts as private", size)
		}
		copy(unsafe.Slice((*byte)(hold(t, linked(t, caller, owner), place, 90)), 90), "passed on")
		if got := string(block.Bytes()[10:19]); got != "passed on" {
			t.Errorf("the owner of %d bytes reads %q", size, got)
		}
	}
}

func TestAFreedBlockIsNoLongerOffered(t *testing.T) {
	caller, owner := newNode(t, 0, "socket"), newNode(t, 1, "socket")
	block, err := owner.Heap.AllocData(64 << 20)
	must(t, err)
	place, _ := owner.Locate(uintptr(block.Pointer), block.Size)
	owner.Heap.Free(block)
	_, err = linked(t, caller, owner).Hold(place, block.Size)
	child.WantError(t, err, rmaerr.ErrResources, "offers none")
}

func TestOfferDoesNotWaitForALocator(t *testing.T) {
	n := newNode(t, 0, "socket")
	n.AddLocator(func(uintptr, int) (*shm.Segment, uint64) {
		if !n.offers.mu.TryLock() {
			t.Fatal("a locator runs under Offer's lock")
		}
		n.offers.mu.Unlock()
		return nil, 0
	})
	n.Locate(1, 1)
}
