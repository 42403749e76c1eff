package adopt

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/hugetlb"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/hugepool"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/shm"
)

const poolPages = 12

// onEachKernel runs body with this kernel's way to release b, and with that of one that cannot mremap it.
func onEachKernel(t *testing.T, body func(t *testing.T, spaceFor func(b []byte) *Space)) {
	t.Run("this kernel", func(t *testing.T) { body(t, func([]byte) *Space { return newSpace(t) }) })
	t.Run("without mremap", func(t *testing.T) {
		faults, err := hugetlb.OpenFaults()
		if err != nil {
			need.Hardware(t, err.Error())
		}
		unix.Close(faults)
		body(t, func(b []byte) *Space { return spaceWithoutRemap(t, b) })
	})
}

func spaceWithoutRemap(t *testing.T, b []byte) *Space {
	s := newSpace(t)
	h, err := s.hugeSegmentFor(mappingsIn(t, rangeOf(b)))
	must(t, err)
	h.canRemap = false
	return s
}

// wantHugePages is wantPages with a letter for each huge page: S shared, P private, and p private but small.
func wantHugePages(t *testing.T, pool hugepool.Pool, b []byte, want string) {
	t.Helper()
	var got strings.Builder
	for _, m := range mappingsIn(t, rangeOf(b)) {
		letter := "p"
		if m.Access&vma.Shared != 0 {
			letter = "s"
		}
		if hugepool.PageSizes(t, m.Bytes())[0] == pool.PageSize {
			letter = strings.ToUpper(letter)
		}
		got.WriteString(strings.Repeat(letter, int(m.Size())/pool.PageSize))
	}
	if got.String() != want {
		t.Fatalf("pages are %s, want %s", &got, want)
	}
}

func wantFree(t *testing.T, pool hugepool.Pool, want int) {
	t.Helper()
	if free := pool.Free(); free != want {
		t.Fatalf("the pool has %d free pages, want %d", free, want)
	}
}

// peek reads the lease's segment, as a peer would.
func peek(t *testing.T, l *Lease, b []byte) []byte {
	theirs := make([]byte, len(b))
	_, err := unix.Pread(l.Segment().Fd(), theirs, int64(address(b)))
	must(t, err)
	return theirs
}

func TestHugetlbStaysHuge(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	spares, cycles := []int{0, 1, 2, 8}, 2
	if testing.Short() {
		spares, cycles = []int{0, 8}, 1
	}
	onEachKernel(t, func(t *testing.T, spaceFor func([]byte) *Space) {
		for _, spare := range spares {
			t.Run(fmt.Sprint(spare, " spare"), func(t *testing.T) {
				b := fill(pool.Map(t, 4))
				pool.Leave(t, spare)
				s := spaceFor(b)
				for range cycles {
					l := adopt(t, s, b[100:2*pool.PageSize+1])
					wantHugePages(t, pool, b, "SSSP")
					wantFilled(t, peek(t, l, b[:3*pool.PageSize]))
					wantFree(t, pool, spare)
					release(t, l)
					wantHugePages(t, pool, b, "PPPP")
					wantFilled(t, b)
					wantFree(t, pool, spare)
					wantEmpty(t, s)
				}
			})
		}
	})
}

func TestHugetlbOfAnUnlinkedFile(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	onEachKernel(t, func(t *testing.T, spaceFor func([]byte) *Space) {
		size := 2 * pool.PageSize
		file, err := shm.CreateHuge("data", int64(size), pool.PageSize)
		must(t, err)
		defer file.Close()
		contents, err := file.Map(0, size)
		must(t, err)
		defer func() { must(t, shm.Unmap(contents)) }()
		fill(contents)
		r, err := mmap(0, uintptr(size), int(vma.ReadWrite), unix.MAP_PRIVATE, file.Fd(), 0)
		must(t, err)
		defer unmap(r)
		b := r.Bytes()
		b[0] = contents[0] // The first page is a private copy now, and the second still the file's.
		pool.Leave(t, 0)

		l := adopt(t, spaceFor(b), b)
		wantHugePages(t, pool, b, "SS")
		wantFilled(t, b)
		clear(b)
		release(t, l)
		wantHugePages(t, pool, b, "PP")
		wantFilled(t, contents)
		if !bytes.Equal(b, make([]byte, size)) {
			t.Fatal("the file's data is back")
		}
	})
}

func TestHugetlbPageIsCountedWhole(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	b, s := fill(pool.Map(t, 2)), newSpace(t)
	first, second := adopt(t, s, b[:8]), adopt(t, s, b[pool.PageSize-8:pool.PageSize+8])
	release(t, second)
	wantHugePages(t, pool, b, "SP")
	must(t, first.Check())
	wantFilled(t, peek(t, first, b[:pool.PageSize]))

	// The program frees the buffer before its window, and small pages take its place.
	remap(t, b, private, -1)
	small := adopt(t, s, fill(b)[onePage:2*onePage])
	child.WantError(t, first.Check(), ErrLost, "unmapped")
	release(t, first)
	release(t, small)
	wantFilled(t, b)
	wantFree(t, pool, poolPages)
	wantEmpty(t, s)
}

func TestHugetlbBesideSmallPagesIsRefused(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	b := pool.Map(t, 2)
	remap(t, b[pool.PageSize:], private, -1)
	child.WantError(t, try(newSpace(t), fill(b)), ErrRefused, "no segment holds both")
	wantHugePages(t, pool, b, "Pp")
	wantFilled(t, b)
}

// A pool that has been shrunk keeps every page that is freed, as the greediest neighbour would.
func TestHugetlbPageIsTakenMeanwhile(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	t.Run("adopting", func(t *testing.T) {
		defer pool.Resize(t, poolPages)
		b, s := fill(pool.Map(t, 3)), newSpace(t)
		pool.Resize(t, 0)
		child.WantError(t, try(s, b), ErrRefused, "small pages now")
		wantHugePages(t, pool, b, "ppP")
		wantFilled(t, b)
		wantEmpty(t, s)
	})
	t.Run("releasing", func(t *testing.T) {
		b, s := fill(pool.Map(t, 3)), newSpace(t)
		l := adopt(t, s, b)
		pool.Resize(t, 0)
		release(t, l)
		wantHugePages(t, pool, b, "ppp")
		wantFilled(t, b)
		wantEmpty(t, s)
	})
}

func TestHugetlbThatThePoolCannotBackIsRefused(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	pool.Leave(t, 0)
	r, err := mmap(0, uintptr(pool.PageSize), int(vma.ReadWrite), hugetlb.MapFlags(uintptr(pool.PageSize))|unix.MAP_NORESERVE, -1, 0)
	must(t, err)
	defer unmap(r)
	child.WantError(t, try(newSpace(t), r.Bytes()), hugetlb.ErrEmpty, "never touched")
}

func TestHugetlbWithNeitherMremapNorUserfaultfd(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	child.Run(t, func() {
		child.Unprivileged(t)
		if _, err := hugetlb.OpenFaults(); err == nil {
			need.Hardware(t, "vm.unprivileged_userfaultfd is set")
		}
		b := fill(pool.Map(t, 2))
		l := adopt(t, spaceWithoutRemap(t, b), b)
		wantHugePages(t, pool, b, "SS")
		release(t, l)
		wantHugePages(t, pool, b, "pp")
		wantFilled(t, b)
		wantFree(t, pool, poolPages)
	})
}

// Without a reservation, the parent's first write after a fork would raise SIGBUS.
func TestHugetlbWithoutReservationDoesNotMeetAFork(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	b := fill(pool.Map(t, 3))
	pool.Leave(t, 0)
	s := spaceWithoutRemap(t, b)
	release(t, adopt(t, s, b))
	wantHugePages(t, pool, b, "PPP")
	s.BeforeFork()
	must(t, s.AfterFork())
	wantHugePages(t, pool, b, "PpP")
	wantFilled(t, b)
}

// A thread counts in the pages, and another process reads them by CMA, as a host MPI does for a send.
func TestHugetlbUnderAWriterAndAReader(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	const pages, probe = 2, 251 * 4
	reader := child.Start(t, func(parent child.Conn) {
		want, got := fill(make([]byte, probe)), make([]byte, probe)
		for at := parent.Hear(); at != 0; at = parent.Hear() {
			var stop atomic.Bool
			go func() { parent.Hear(); stop.Store(true) }()
			for i := 0; !stop.Load(); i++ {
				// The end of a page is the last to be filled.
				end := (i%pages + 1) * pool.PageSize / probe * probe
				_, err := unix.ProcessVMReadv(os.Getppid(), []unix.Iovec{{Base: &got[0], Len: probe}}, []unix.RemoteIovec{{Base: at + uintptr(end-probe), Len: probe}}, 0)
				must(t, err)
				if !slices.Equal(got, want) {
					t.Fatalf("read %v", got[:8])
				}
				if i == 0 {
					parent.Tell(0)
				}
			}
			parent.Tell(0)
		}
	})
	_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(reader.Cmd.Process.Pid), 0, 0, 0) // It fails without Yama.
	rounds := 10
	if testing.Short() {
		rounds = 1
	}
	onEachKernel(t, func(t *testing.T, spaceFor func([]byte) *Space) {
		for _, spare := range []int{0, 4} {
			t.Run(fmt.Sprint(spare, " spare"), func(t *testing.T) {
				b := fill(pool.Map(t, pages))
				pool.Leave(t, spare)
				s, counter, count := spaceFor(b), (*atomic.Uint64)(unsafe.Pointer(&b[0])), uint64(0)
				counter.Store(0)
				reader.Tell(address(b))
				reader.Hear()
				stop := keepDoing(t, func() { counter.Add(1); count++ })
				for range rounds {
					release(t, adopt(t, s, b))
				}
				stop()
				reader.Tell(0)
				reader.Hear()
				if counter.Load() != count {
					t.Fatalf("%d of %d increments are left", counter.Load(), count)
				}
			})
		}
	})
	reader.Tell(0)
	reader.Wait()
}

func TestHugetlbThatIsHeldIsNotSwapped(t *testing.T) {
	pool := hugepool.Borrow(t, poolPages)
	child.Run(t, func() {
		needPageTest(t)
		newUring(t)
		s, b := newSpace(t), fill(pool.Map(t, 2))
		pool.Leave(t, 0)
		last := b[len(b)-onePage:]
		letGo := holdPage(t, last)
		child.WantError(t, try(s, b), ErrBusy, "pinned")
		wantHugePages(t, pool, b, "PP")
		letGo()
		l := adoptWhenIdle(t, s, b)
		wantHugePages(t, pool, b, "SS")

		letGo = holdPage(t, last)
		eventually(t, func() bool { // The test of the first page needs a free one, which the kernel may not find at once.
			child.WantError(t, l.Release(), ErrBusy, "pinned")
			return mappingsIn(t, rangeOf(b))[0].Access&vma.Shared == 0
		})
		wantHugePages(t, pool, b, "PS")
		letGo()
		whenIdle(t, l.Release)
		wantHugePages(t, pool, b, "PP")
		wantFilled(t, b)
	})
}
