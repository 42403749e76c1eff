package adopt

import (
	"bytes"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

var (
	initialised = [1 << 20]byte{600_000: 42}
	zeroed      [300_000]byte
)

func TestPeerSharesTheBuffer(t *testing.T) {
	for name, buffer := range map[string]func(*testing.T) []byte{
		"Go heap":          func(t *testing.T) []byte { return pin(t, make([]byte, 40)) },
		"odd subslice":     func(t *testing.T) []byte { return pin(t, make([]byte, 200_000))[4093:170_001] },
		"package variable": func(*testing.T) []byte { return zeroed[:] },
		"several freezes":  func(t *testing.T) []byte { return anonymous(t, 3*chunkData)[5 : 2*chunkData+7] },
	} {
		t.Run(name, func(t *testing.T) {
			peer := child.Start(t, func(owner child.Conn) {
				segments, err := shm.Receive(owner.UnixConn)
				must(t, err)
				theirs := view(t, segments[0], vma.Range{Start: owner.Hear(), End: owner.Hear()})
				wantFilled(t, theirs)
				theirs[0], theirs[len(theirs)-1] = 254, 255
				owner.Tell(0)
			})
			s, b := newSpace(t), fill(buffer(t))
			lease := adopt(t, s, b)
			want := bytes.Clone(b)
			want[0], want[len(b)-1] = 254, 255
			must(t, shm.Send(peer.UnixConn, s.Segment()))
			peer.Tell(rangeOf(b).Start)
			peer.Tell(rangeOf(b).End)
			peer.Hear()
			if !bytes.Equal(b, want) {
				t.Error("the owner does not see the peer's stores")
			}
			peer.Wait()
			must(t, lease.Check())
			release(t, lease)
			if !bytes.Equal(b, want) {
				t.Error("the release changed the data")
			}
			child.WantError(t, lease.Check(), ErrLost, "released")
			wantEmpty(t, s)
		})
	}
}

func TestUntouchedPageOfInitialisedDataKeepsItsValue(t *testing.T) {
	child.Run(t, func() {
		lease := adopt(t, newSpace(t), initialised[:])
		defer release(t, lease)
		if initialised[600_000] != 42 {
			t.Error("the value is lost")
		}
	})
}

func TestUntouchedPagesAreSkipped(t *testing.T) {
	must(t, unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0))
	defer func() { must(t, unix.Prctl(unix.PR_SET_THP_DISABLE, 0, 0, 0, 0)) }()
	s, b := newSpace(t), anonymous(t, 1<<30)
	touched := []int{0, 5 * onePage, 300 << 20, len(b) - 1}
	for _, at := range touched {
		b[at] = 7
	}
	lease := adopt(t, s, b)
	if held := segmentBytes(t, s); held != len(touched)*onePage || gateOf(s).swaps > 4 {
		t.Errorf("%d freezes put %d bytes into the segment", gateOf(s).swaps, held)
	}
	view(t, s.Segment(), rangeOf(b))[700<<20] = 7
	release(t, lease)
	resident := 0
	for _, c := range chunks(rangeOf(b)) {
		resident += len(c.resident)
	}
	for _, at := range append(touched, 700<<20) {
		if b[at] != 7 || resident != len(touched)+1 {
			t.Fatalf("byte %d is %d, with %d runs resident", at, b[at], resident)
		}
	}
	if n := len(mappingsIn(t, rangeOf(b))); n != 1 {
		t.Errorf("the buffer is left as %d mappings", n)
	}
}

func TestUnprivilegedProcessThatCannotReadItsPageMap(t *testing.T) {
	child.Run(t, func() {
		child.Unprivileged(t)
		s, b := newSpace(t), fill(anonymous(t, 2*onePage))
		lease := adopt(t, s, b)
		wantFilled(t, view(t, s.Segment(), rangeOf(b)))
		release(t, lease)
		wantFilled(t, b)
	})
}

func TestOverlappingLeases(t *testing.T) {
	s, b := newSpace(t), fill(anonymous(t, 6*onePage))
	left := adopt(t, s, b[1:2*onePage+1])
	right := adopt(t, s, b[2*onePage+1:5*onePage])
	inside := adopt(t, s, b[onePage:4*onePage])
	empty := adopt(t, s, b[5*onePage+1:][:0])
	if gateOf(s).swaps != 2 {
		t.Errorf("%d freezes, want 2", gateOf(s).swaps)
	}
	wantPages(t, b, "sssssp")
	release(t, left)
	release(t, left)
	wantPages(t, b, "pssssp")
	release(t, inside)
	wantPages(t, b, "ppsssp")
	must(t, right.Check())
	must(t, empty.Check())
	whole := adopt(t, s, b)
	release(t, right)
	release(t, empty)
	wantFilled(t, view(t, s.Segment(), rangeOf(b)))
	release(t, whole)
	wantFilled(t, b)
	wantEmpty(t, s)
}

func TestManySmallLeases(t *testing.T) {
	const size = 8
	leases := make([]*Lease, 100_000)
	if testing.Short() {
		leases = leases[:2000]
	}
	s, b := newSpace(t), fill(anonymous(t, len(leases)*size))
	for i := range leases {
		leases[i] = adopt(t, s, b[i*size:][:size])
	}
	for _, lease := range leases {
		release(t, lease)
	}
	if pages := (len(b) + onePage - 1) / onePage; gateOf(s).swaps != 2*pages {
		t.Errorf("%d freezes for %d pages", gateOf(s).swaps, pages)
	}
	if n := len(mappingsIn(t, rangeOf(b))); n > 2 && canCut() {
		t.Errorf("pages released one by one are left as %d mappings", n)
	}
	wantFilled(t, b)
	wantEmpty(t, s)
}

func TestCyclesLeaveNothingBehind(t *testing.T) {
	child.Run(t, func() {
		s, b := newSpace(t), fill(anonymous(t, 3<<20))
		measure := func(cycles int) (mappings, descriptors int) {
			for i := range cycles {
				release(t, adopt(t, s, b[onePage:][:[]int{1, 1, 1, 3 * onePage, 2 << 20}[i%5]]))
			}
			return len(mappingsIn(t, everywhere)), child.Descriptors(t)
		}
		mappings, descriptors := measure(10)
		const runtimeGrowth = 20
		if m, d := measure(200); m > mappings+runtimeGrowth || d != descriptors {
			t.Errorf("mappings went from %d to %d, descriptors from %d to %d", mappings, m, descriptors, d)
		}
		if pid, err := unix.Wait4(-1, nil, unix.WALL|unix.WNOHANG, nil); err == nil {
			t.Errorf("a helper is left: wait4 gave %d", pid)
		}
		wantFilled(t, b)
		wantEmpty(t, s)
	})
}

func TestStalePeerCannotDirtyUntouchedPages(t *testing.T) {
	s, b := newSpace(t), anonymous(t, 2*onePage)
	release(t, adopt(t, s, b))
	view(t, s.Segment(), rangeOf(b))[onePage] = 9
	lease := adopt(t, s, b)
	defer release(t, lease)
	if b[onePage] != 0 {
		t.Error("a store after the release appeared in the next adoption")
	}
}

func TestBufferFreedBeforeItsLease(t *testing.T) {
	s, b := newSpace(t), fill(anonymous(t, 3*onePage))
	reused := b[onePage : 2*onePage]

	stale := adopt(t, s, b)
	remap(t, reused, private, -1)
	reused[0] = 200
	release(t, stale)
	if reused[0] != 200 || reused[1] != 0 {
		t.Error("the release overwrote the new allocation")
	}
	wantEmpty(t, s)

	stale = adopt(t, s, b)
	remap(t, reused, private, -1)
	fresh := adopt(t, s, fill(reused))
	child.WantError(t, stale.Check(), ErrLost, "unmapped")
	release(t, stale)
	wantPages(t, b, "psp")
	must(t, fresh.Check())
	wantFilled(t, view(t, s.Segment(), rangeOf(reused)))

	must(t, unix.Mprotect(reused, unix.PROT_READ))
	release(t, fresh)
	if m := mappingsIn(t, rangeOf(reused))[0]; m.Access != unix.PROT_READ {
		t.Errorf("a page that was made read-only has access %b after the release", m.Access)
	}
	wantEmpty(t, s)
}

func TestReallocAfterRelease(t *testing.T) {
	s, b, larger := newSpace(t), fill(anonymous(t, 2<<20)), anonymous(t, 8<<20)
	release(t, adopt(t, s, b))
	if _, _, errno := unix.Syscall6(unix.SYS_MREMAP, address(b), uintptr(len(b)), uintptr(len(larger)), unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED, address(larger), 0); errno != 0 {
		t.Fatal(errno)
	}
	remap(t, b, private, -1)
	larger[len(larger)-1]++
	wantFilled(t, larger[:len(b)])
}
