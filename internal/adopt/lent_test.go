package adopt

import (
	"errors"
	"testing"
)

// Buffers from malloc share pages, and the host gets each as soon as it is adopted.
func TestANeighbourOfALentBufferIsAdoptedIfTheirPageIsShared(t *testing.T) {
	s, b := newSpace(t), fill(anonymous(t, 3*onePage))
	first, second := b[:onePage+8], b[onePage+8:]

	s.Lend(address(first), uintptr(len(first)))
	if err := try(s, second); !errors.Is(err, ErrBusy) {
		t.Fatalf("adopting a private page that is lent: %v", err)
	}
	wantPages(t, b, "ppp")
	s.TakeBack(address(first), uintptr(len(first)))

	lent := adopt(t, s, first)
	s.Lend(address(first), uintptr(len(first)))
	neighbour := adopt(t, s, second)
	wantPages(t, b, "sss")
	release(t, neighbour)
	wantPages(t, b, "ssp")
	s.TakeBack(address(first), uintptr(len(first)))
	release(t, lent)
	wantPages(t, b, "ppp")
	wantFilled(t, b)
}
