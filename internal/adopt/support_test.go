package adopt

import (
	"bytes"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

var (
	onePage = os.Getpagesize()
	must    = child.Must
)

// testGate counts the swaps, and can act before each.
type testGate struct {
	sync.Mutex
	swaps  int
	before func(swap int)
}

func (g *testGate) Lock() {
	g.Mutex.Lock()
	if g.swaps++; g.before != nil {
		g.before(g.swaps)
	}
}

func gateOf(s *Space) *testGate { return s.gate.(*testGate) }

func newSpace(t testing.TB) *Space {
	s, err := NewSpace(new(testGate))
	must(t, err)
	return s
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

func rangeOf(b []byte) vma.Range {
	return vma.Range{Start: address(b), End: address(b) + uintptr(len(b))}
}

// anonymous returns untouched memory, aligned like a huge page, between two inaccessible pages.
func anonymous(t testing.TB, size int) []byte {
	const alignment = chunkData
	room, err := mmap(0, uintptr(size)+2*alignment, unix.PROT_NONE, private, -1, 0)
	must(t, err)
	t.Cleanup(func() { unmap(room) })
	start := (room.Start + alignment) &^ (alignment - 1)
	b := vma.Range{Start: start, End: start + uintptr(size)}.Bytes()
	remap(t, b, private, -1)
	return b
}

// remap puts something new at b's address, as free and malloc do.
func remap(t testing.TB, b []byte, flags, fd int) {
	_, err := mmap(address(b), uintptr(len(b)), int(vma.ReadWrite), flags|unix.MAP_FIXED, fd, 0)
	must(t, err)
	advise(rangeOf(b), unix.MADV_NOHUGEPAGE)
}

func fill(b []byte) []byte {
	for i := range min(len(b), 251) {
		b[i] = byte(i + 1)
	}
	for done := 251; done < len(b); done *= 2 {
		copy(b[done:], b[:done])
	}
	return b
}

func wantFilled(t testing.TB, b []byte) {
	t.Helper()
	if !bytes.Equal(b, fill(make([]byte, len(b)))) {
		t.Fatalf("the data at %v has changed", rangeOf(b))
	}
}

func pin(t testing.TB, b []byte) []byte {
	var pinner runtime.Pinner
	pinner.Pin(&b[0])
	t.Cleanup(pinner.Unpin)
	return b
}

func try(s *Space, b []byte) error {
	_, err := s.Adopt(address(b), uintptr(len(b)))
	return err
}

func adopt(t testing.TB, s *Space, b []byte) *Lease {
	t.Helper()
	l, err := s.Adopt(address(b), uintptr(len(b)))
	must(t, err)
	return l
}

func release(t testing.TB, l *Lease) {
	t.Helper()
	must(t, l.Release())
}

// view maps the segment's bytes for r, as a peer does.
func view(t testing.TB, segment *shm.Segment, r vma.Range) []byte {
	skip := r.Start % pageSize
	mem, err := segment.Map(int64(r.Start-skip), int(skip+r.Size()))
	must(t, err)
	t.Cleanup(func() { must(t, shm.Unmap(mem)) })
	return mem[skip:]
}

var ownMaps = sync.OnceValues(vma.Open)

func mappingsIn(t testing.TB, r vma.Range) []vma.Mapping {
	maps, err := ownMaps()
	must(t, err)
	mappings, err := maps.In(r)
	must(t, err)
	return mappings
}

// wantPages compares each page of b with a letter: s for shared, p for private.
func wantPages(t testing.TB, b []byte, want string) {
	t.Helper()
	var got []byte
	for _, m := range mappingsIn(t, rangeOf(b)) {
		letter := "p"
		if m.Access&vma.Shared != 0 {
			letter = "s"
		}
		got = append(got, bytes.Repeat([]byte(letter), int(m.Size()/pageSize))...)
	}
	if string(got) != want {
		t.Fatalf("pages are %s, want %s", got, want)
	}
}

func segmentBytes(t testing.TB, s *Space) int {
	var info unix.Stat_t
	must(t, unix.Fstat(s.segment.Fd(), &info))
	return int(info.Blocks * 512)
}

// wantEmpty checks that the space has given everything back.
func wantEmpty(t testing.TB, s *Space) {
	t.Helper()
	for _, m := range mappingsIn(t, everywhere) {
		if s.owns(m) {
			t.Fatalf("%v is still shared", m.Range)
		}
	}
	if held := segmentBytes(t, s); held != 0 || len(s.pages.blocks) != 0 {
		t.Fatalf("the segment holds %d bytes, the table %d blocks", held, len(s.pages.blocks))
	}
}

// keepDoing repeats each step in a goroutine of its own, until the returned function is called.
func keepDoing(t testing.TB, steps ...func()) (stop func()) {
	var stopped atomic.Bool
	var running, ended sync.WaitGroup
	for _, step := range steps {
		running.Add(1)
		ended.Go(func() {
			step()
			running.Done()
			for !stopped.Load() {
				step()
			}
		})
	}
	running.Wait()
	stop = func() {
		stopped.Store(true)
		ended.Wait()
	}
	t.Cleanup(stop)
	return stop
}
