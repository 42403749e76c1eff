package arch

import (
	"os"
	"sync"
	"sync/atomic"
	"testing"
)

// Each of two threads stores, fences and loads. At least one sees the other's store.
func TestFenceOrdersStoreBeforeLoad(t *testing.T) {
	const rounds = 20000
	var sides [2]struct {
		arrived uint32
		_       [LineSize]byte
		stored  [rounds]uint32
		saw     [rounds]uint32
	}
	var group sync.WaitGroup
	for i := range sides {
		mine, other := &sides[i], &sides[1-i]
		group.Go(func() {
			for round := range uint32(rounds) {
				if round%100 == 0 {
					StoreRelease32(&mine.arrived, round+1)
					for seen := uint32(0); seen <= round; seen = atomic.LoadUint32(&other.arrived) {
						Await(&other.arrived, seen)
					}
				}
				StoreRelease32(&mine.stored[round], 1)
				Fence()
				mine.saw[round] = atomic.LoadUint32(&other.stored[round])
			}
		})
	}
	group.Wait()
	for round := range rounds {
		if sides[0].saw[round]|sides[1].saw[round] == 0 {
			t.Fatalf("in round %d both loads passed the stores", round)
		}
	}
}

// The emulated runs say which kernels their processor must get.
func TestChoice(t *testing.T) {
	want := os.Getenv("WANT_KERNELS")
	if got := Name(); got == "" || want != "" && got != want {
		t.Fatalf("the kernels are %q, want %q", got, want)
	}
}
