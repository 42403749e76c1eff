package node

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

func linked(t *testing.T, caller, owner *Node) *Link {
	owner.Admit(caller.Endpoint)
	link, err := meet(t, caller, owner).Connect()
	must(t, err)
	return link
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
		there, err := link.Map(Place{id, uint64(offset)}, 1)
		must(t, err)
		if got := *(*byte)(there); got != value+1 || owner.Offer(segment) != id {
			t.Errorf("segment %d holds %d, or has a second ID", id, got)
		}
	}
	_, err := link.Map(Place{Segment: 99}, 1)
	child.WantError(t, err, fault.ErrResources, "offers none with the ID 99")
	must(t, ping(link.peer))
}

func TestAPeersHeapIsPassedOn(t *testing.T) {
	home, owner, caller := newNode(t, 0, "socket"), newNode(t, 1, "socket"), newNode(t, 2, "socket")
	block, err := home.Heap.Alloc(100)
	must(t, err)
	seen, err := linked(t, owner, home).Map(Place{HeapSegment, block.Offset}, 100)
	must(t, err)
	place, shared := owner.Locate(uintptr(seen)+10, 90)
	if !shared {
		t.Fatal("a peer's heap counts as private")
	}
	there, err := linked(t, caller, owner).Map(place, 90)
	must(t, err)
	copy(unsafe.Slice((*byte)(there), 90), "passed on")
	if got := string(block.Bytes()[10:19]); got != "passed on" {
		t.Errorf("the heap's owner reads %q", got)
	}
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
