package shm_test

import (
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

var (
	page = os.Getpagesize()
	must = child.Must
)

func create(t *testing.T, size int) *shm.Segment {
	t.Helper()
	s, err := shm.Create("test", int64(size))
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func view(t *testing.T, s *shm.Segment, offset, length int) []byte {
	t.Helper()
	mem, err := s.Map(int64(offset), length)
	must(t, err)
	t.Cleanup(func() { must(t, shm.Unmap(mem)) })
	return mem
}

func receive(t *testing.T, c child.Conn) []*shm.Segment {
	t.Helper()
	segments, err := shm.Receive(c.UnixConn)
	must(t, err)
	return segments
}

func TestSegmentsArriveInOrderAndShareMemory(t *testing.T) {
	peer := child.Start(t, func(parent child.Conn) {
		if none := receive(t, parent); len(none) != 0 {
			t.Errorf("received %d segments, want none", len(none))
		}
		for i, s := range receive(t, parent) {
			view(t, s, 0, 1)[0] += byte(i)
			if flags, _ := unix.FcntlInt(uintptr(s.Fd()), unix.F_GETFD, 0); flags != unix.FD_CLOEXEC {
				t.Error("a received descriptor would survive exec")
			}
			if unix.Ftruncate(s.Fd(), 0) == nil {
				t.Error("the receiver could shrink a segment")
			}
		}
	})
	segments := make([]*shm.Segment, 253)
	for i := range segments {
		segments[i] = create(t, page)
		view(t, segments[i], 0, 1)[0] = 1
	}
	child.WantError(t, shm.Send(peer.UnixConn, slices.Repeat(segments[:1], 254)...), shm.ErrLimit, "at most 253")
	must(t, shm.Send(peer.UnixConn))
	must(t, shm.Send(peer.UnixConn, segments...))
	peer.Wait()
	for i, s := range segments {
		if got := view(t, s, 0, 1)[0]; got != byte(1+i) {
			t.Fatalf("segment %d holds %d", i, got)
		}
	}
}

func TestSegmentGrowsUnderAMappingAndStaysSparse(t *testing.T) {
	const far = 1 << 46
	s := create(t, 0)
	mem := view(t, s, far, 3*page)
	must(t, s.Grow(int64(far+len(mem))))
	must(t, s.Grow(1))
	if size, err := s.Size(); size != int64(far+len(mem)) {
		t.Fatalf("size is %d (%v)", size, err)
	}
	mem[0], mem[page], mem[2*page] = 1, 2, 3
	must(t, s.Discard(int64(far+page), int64(page)))
	must(t, s.Discard(far, 0))
	var info unix.Stat_t
	must(t, unix.Fstat(s.Fd(), &info))
	if info.Blocks*512 > 4<<20 || mem[0] != 1 || mem[page] != 0 || mem[2*page] != 3 {
		t.Errorf("%d blocks; pages start with %d %d %d", info.Blocks, mem[0], mem[page], mem[2*page])
	}
}

func TestBadRanges(t *testing.T) {
	s := create(t, page)
	before := child.Descriptors(t)
	_, err := shm.Create("test", -1)
	child.WantError(t, err, shm.ErrRange, "-1")
	_, err = s.Map(1, page)
	child.WantError(t, err, shm.ErrRange, "offset 1")
	_, err = s.Map(0, -1)
	child.WantError(t, err, shm.ErrRange, "-1 bytes")
	_, err = s.Map(0, 1<<60)
	child.WantError(t, err, shm.ErrLimit, "ulimit -v")
	child.WantError(t, s.Discard(-8, 8), shm.ErrRange, "-8")
	if after := child.Descriptors(t); after > before {
		t.Errorf("descriptors went from %d to %d", before, after)
	}
}

func TestFileSizeLimit(t *testing.T) {
	child.Run(t, func() {
		defer child.Limit(t, unix.RLIMIT_FSIZE, 1<<20)()
		child.WantError(t, create(t, 1<<20).Grow(1<<20+1), shm.ErrLimit, "ulimit -f")
	})
}

func TestReceiveKeepsNoDescriptorAfterAnError(t *testing.T) {
	peer := child.Start(t, func(parent child.Conn) {
		s := create(t, page)
		unsealed, err := unix.MemfdCreate("unsealed", 0)
		must(t, err)
		for _, header := range [][]byte{{1, 2}, {1, 3}, {9, 2}} {
			_, _, err = parent.WriteMsgUnix(header, unix.UnixRights(s.Fd(), unsealed), nil)
			must(t, err)
		}
		must(t, shm.Send(parent.UnixConn, slices.Repeat([]*shm.Segment{s}, 200)...))
	})
	before := child.Descriptors(t)
	expect := func(sentinel error, cause string) {
		t.Helper()
		_, err := shm.Receive(peer.UnixConn)
		child.WantError(t, err, sentinel, cause)
	}
	expect(shm.ErrNotSegment, "2 of 2 is not a memfd sealed")
	expect(shm.ErrNotSegment, "3 announced")
	expect(shm.ErrNotSegment, "version")
	func() {
		defer child.Limit(t, unix.RLIMIT_NOFILE, 100)()
		expect(shm.ErrLimit, "ulimit -n")
	}()
	expect(io.EOF, "")
	if after := child.Descriptors(t); after > before {
		t.Errorf("descriptors went from %d to %d", before, after)
	}
	peer.Wait()
}

// A lost wake-up hangs, since neither side has a time limit.
func TestWaitAndWakeBetweenProcesses(t *testing.T) {
	play := func(s *shm.Segment, side uint32) {
		turn := (*uint32)(unsafe.Pointer(&view(t, s, 0, 4)[0]))
		for mine := side; mine < 200; mine += 2 {
			for seen := atomic.LoadUint32(turn); seen != mine; seen = atomic.LoadUint32(turn) {
				shm.Wait(turn, seen, 1<<side, math.MaxInt64)
			}
			atomic.AddUint32(turn, 1)
			shm.Wake(turn, 1<<(1-side))
		}
	}
	peer := child.Start(t, func(parent child.Conn) { play(receive(t, parent)[0], 1) })
	s := create(t, page)
	must(t, shm.Send(peer.UnixConn, s))
	play(s, 0)
	peer.Wait()
}

func TestWaitSleepsThroughWakesForOthers(t *testing.T) {
	const timeout = 20 * time.Millisecond
	var word uint32
	var done atomic.Bool
	defer done.Store(true)
	go func() {
		for !done.Load() {
			shm.Wake(&word, 2)
			runtime.Gosched()
		}
	}()
	shm.Wait(&word, 1, 1, time.Hour)
	shm.Wait(&word, 0, 1, -1)
	for range 100 { // A signal may end any one wait.
		start := time.Now()
		if shm.Wait(&word, 0, 1, timeout); time.Since(start) >= timeout {
			return
		}
	}
	t.Error("no wait lasted until its timeout")
}
