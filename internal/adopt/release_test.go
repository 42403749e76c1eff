package adopt

import (
	"bytes"
	"io"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// startReading takes b's pages as a CMA reader does, and finishes the read when asked.
func startReading(t *testing.T, b []byte) (finish func() []byte) {
	from, to, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { from.Close(); to.Close() })
	_, err = unix.Vmsplice(int(to.Fd()), []unix.Iovec{{Base: &b[0], Len: uint64(len(b))}}, 0)
	must(t, err)
	return func() []byte {
		got := make([]byte, len(b))
		_, err := io.ReadFull(from, got)
		must(t, err)
		return got
	}
}

func TestReaderOfAHugePageInTwoLeasesKeepsItsData(t *testing.T) {
	for name, meanwhile := range map[string]func(*testing.T, *Space, []byte){
		"released":      func(*testing.T, *Space, []byte) {},
		"adopted again": func(t *testing.T, s *Space, b []byte) { release(t, adopt(t, s, b)) },
	} {
		t.Run(name, func(t *testing.T) {
			s, b := newSpace(t), anonymous(t, 2*chunkData)
			advise(rangeOf(b), unix.MADV_HUGEPAGE)
			large := adopt(t, s, fill(b))
			huge := hugeIn(rangeOf(b))
			if len(huge) == 0 {
				need.Hardware(t, "needs free transparent huge pages of at most 4 MiB, and Linux 6.7")
			}
			page := huge[0].Bytes()[:hugeSize]
			small, sent := adopt(t, s, page[:8]), page[8*onePage:][:onePage]
			finish := startReading(t, sent)
			release(t, large)
			meanwhile(t, s, page[onePage:])
			release(t, small)
			if !bytes.Equal(finish(), sent) {
				t.Error("the reader's bytes changed")
			}
			wantFilled(t, b)
			wantEmpty(t, s)
		})
	}
}

func TestBytesLeftBesideALeaseDoNotComeBack(t *testing.T) {
	s, b := newSpace(t), fill(anonymous(t, 4*onePage))
	neighbour, rest := adopt(t, s, b[:8]), b[onePage:]
	release(t, adopt(t, s, rest))
	remap(t, rest, private, -1)
	again := adopt(t, s, rest)
	if !bytes.Equal(rest, make([]byte, len(rest))) {
		t.Error("untouched memory shows an earlier buffer's bytes")
	}
	release(t, again)
	release(t, neighbour)
	wantEmpty(t, s)
}

func TestReleaseKeepsNoPagesOfZeros(t *testing.T) {
	must(t, unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0))
	defer func() { must(t, unix.Prctl(unix.PR_SET_THP_DISABLE, 0, 0, 0, 0)) }()
	s, b := newSpace(t), anonymous(t, 3*chunkData)
	lease, want := adopt(t, s, b), make([]byte, len(b))
	if !bytes.Equal(b, want) { // Reading gives the segment a page for each.
		t.Fatal("untouched memory is not zero")
	}
	written := []int{0, 3*onePage - 1, chunkData + 77, len(b) - 1}
	for _, at := range written {
		b[at], want[at] = 1, 1
	}
	release(t, lease)
	if _, size := residentIn(rangeOf(b), make([]byte, len(b)/onePage)); int(size) != len(written)*onePage {
		t.Errorf("%d bytes are resident, for %d written pages", size, len(written))
	}
	if !bytes.Equal(b, want) {
		t.Error("the release changed the data")
	}
}

// realloc does what glibc does to a large block: it tries mremap, and else copies.
func realloc(t *testing.T, b []byte, size int) []byte {
	start, _, errno := unix.Syscall6(unix.SYS_MREMAP, address(b), uintptr(len(b)), uintptr(size), unix.MREMAP_MAYMOVE, 0, 0)
	if errno == 0 {
		return vma.Range{Start: start, End: start + uintptr(size)}.Bytes()
	}
	larger := anonymous(t, size)
	copy(larger, b)
	unmap(rangeOf(b))
	return larger
}

// strand releases a lease while no freeze is possible.
func strand(t *testing.T, l *Lease) {
	restore := child.Limit(t, unix.RLIMIT_NOFILE, 0)
	err := l.Release()
	restore()
	child.WantError(t, err, ErrStillShared, "too many open files")
}

func TestReallocOfSharedPagesHarmsNothing(t *testing.T) {
	const pages, header = 64, 16
	for name, use := range map[string]func(*testing.T, *Space, []byte) []byte{
		"under a lease": func(t *testing.T, s *Space, b []byte) []byte {
			adopt(t, s, b[header:])
			return b
		},
		"after a refused release": func(t *testing.T, s *Space, b []byte) []byte {
			strand(t, adopt(t, s, b))
			return b
		},
		"shrunk first": func(t *testing.T, s *Space, b []byte) []byte {
			strand(t, adopt(t, s, b[header:]))
			return realloc(t, b, 2*onePage)
		},
		"a lease for each page": func(t *testing.T, s *Space, b []byte) []byte {
			var leases []*Lease
			whole := adopt(t, s, b)
			for at := len(b) - onePage; at >= 0; at -= onePage {
				leases = append(leases, adopt(t, s, b[at:][:8]))
			}
			release(t, whole)
			for _, l := range leases {
				strand(t, l)
			}
			return b
		},
	} {
		t.Run(name, func(t *testing.T) {
			child.Run(t, func() {
				s, both := newSpace(t), anonymous(t, 2*pages*onePage)
				other := fill(both[pages*onePage:])
				lease := adopt(t, s, other)
				b := use(t, s, fill(both[:pages*onePage]))
				larger := realloc(t, b, len(both))
				clear(larger[len(b):])
				wantFilled(t, other)
				release(t, lease)
				must(t, s.unshareIdle(everywhere))
				wantFilled(t, larger[:len(b)])
			})
		})
	}
}

func TestAdoptionLeavesTheLastMappingsToTheProgram(t *testing.T) {
	const left, buffers = 300, 400
	limit := mappingLimit()
	if testing.Short() || limit > 1<<20 {
		t.Skip("uses up nearly every mapping")
	}
	child.Run(t, func() {
		s, b := newSpace(t), fill(anonymous(t, 2*buffers*onePage))
		release(t, adopt(t, s, b[:8])) // while there is room
		ballast := anonymous(t, limit*onePage)
		used, err := s.maps.Count()
		must(t, err)
		for i := range (limit - left - used) / 2 {
			must(t, unix.Mprotect(ballast[2*i*onePage:][:onePage], unix.PROT_NONE))
		}
		for i := range buffers {
			err = try(s, b[2*i*onePage:][:8])
		}
		used, countErr := s.maps.Count()
		must(t, unix.Mprotect(ballast, int(vma.ReadWrite)))
		child.WantError(t, err, ErrRefused, "vm.max_map_count")
		must(t, countErr)
		if free := limit - used; free < left/2 || free > left+10 {
			t.Errorf("%d mappings are left of %d", free, left)
		}
		eventually(t, func() bool { return try(s, b[len(b)-8:]) == nil })
		wantFilled(t, b)
	})
}

func TestRefusedReleaseIsRetried(t *testing.T) {
	child.Run(t, func() {
		s, b, freed := newSpace(t), fill(anonymous(t, 8*onePage)), anonymous(t, 8*onePage)
		strand(t, adopt(t, s, b))
		strand(t, adopt(t, s, fill(freed)))
		remap(t, freed, private, -1)
		var done atomic.Int32
		time.Sleep(time.Nanosecond) // The first timer needs descriptors.
		restore := child.Limit(t, unix.RLIMIT_NOFILE, 0)
		for range 2 {
			s.Retry(func() { done.Add(1) })
		}
		time.Sleep(5 * firstRetry)
		if done.Load() != 0 {
			t.Error("done before a release was possible")
		}
		restore()
		eventually(t, func() bool { return done.Load() == 2 })
		wantFilled(t, b)
		wantEmpty(t, s)
		if freed[0] != 0 {
			t.Error("the release overwrote a new allocation")
		}
	})
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain")
		}
	}
}
