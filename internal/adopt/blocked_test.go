package adopt

import (
	"errors"
	"testing"
)

// Buffers from malloc share pages, and the host gets each as soon as it is adopted.
func TestANeighbourOfABlockedBufferIsAdoptedIfTheirPageIsShared(t *testing.T) {
	s, b := newSpace(t), fill(anonymous(t, 3*onePage))
	first, second := b[:onePage+8], b[onePage+8:]

	s.BlockSwaps(address(first), uintptr(len(first)))
	if err := try(s, second); !errors.Is(err, ErrBusy) {
		t.Fatalf("adopting a private page that is blocked: %v", err)
	}
	wantPages(t, b, "ppp")
	s.UnblockSwaps(address(first), uintptr(len(first)))

	blocked := adopt(t, s, first)
	s.BlockSwaps(address(first), uintptr(len(first)))
	neighbour := adopt(t, s, second)
	wantPages(t, b, "sss")
	release(t, neighbour)
	wantPages(t, b, "ssp")
	s.UnblockSwaps(address(first), uintptr(len(first)))
	release(t, blocked)
	wantPages(t, b, "ppp")
	wantFilled(t, b)
}
