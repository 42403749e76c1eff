package xpmem

import (
	"errors"
	"math"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// A ledger stands in for the driver, so that the cache is tested without the
// module too. It has no lock: the cache must serialise its calls.
type ledger struct {
	live               map[*byte]bool
	attaches, releases int
}

func newLedger(t *testing.T) (*Process, *ledger) {
	l := &ledger{live: map[*byte]bool{}}
	p := &Process{cache: cache{peer: l}}
	t.Cleanup(func() {
		p.Close()
		if len(l.live) != 0 || l.releases != 1 {
			t.Errorf("%d mappings remain, and the peer was released %d times", len(l.live), l.releases)
		}
	})
	return p, l
}

func (l *ledger) attach(s span) ([]byte, error) {
	bytes := must(unix.Mmap(-1, 0, int(s.end-s.start), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	l.live[&bytes[0]] = true
	l.attaches++
	return bytes, nil
}

func (l *ledger) detach(bytes []byte) error {
	delete(l.live, &bytes[0])
	return unix.Munmap(bytes)
}

func (l *ledger) release() error {
	l.releases++
	return nil
}

func touch(p *Process, page int) {
	must(p.Attach(uintptr(page)*pageSize, 1)).Release()
}

func TestRangesOnOnePageShareAMapping(t *testing.T) {
	p, l := newLedger(t)
	allocations := testing.AllocsPerRun(10, func() {
		for address := pageSize; address < pageSize+1000; address += 8 {
			a, _ := p.Attach(address, 8)
			a.Bytes(address, 8)[7] = 1
			a.Release()
		}
	})
	if l.attaches != 1 || allocations != 0 && testing.CoverMode() == "" {
		t.Errorf("%d system calls and %v allocations, want 1 and 0", l.attaches, allocations)
	}
}

func TestLeastRecentlyUsedIsEvicted(t *testing.T) {
	p, l := newLedger(t)
	for i := 1; i <= 3*idleLimit; i++ {
		touch(p, 0)
		touch(p, i)
	}
	if len(l.live) != idleLimit || l.attaches != 3*idleLimit+1 {
		t.Errorf("%d mappings from %d system calls, want %d from %d", len(l.live), l.attaches, idleLimit, 3*idleLimit+1)
	}
}

func TestMappingInUseOutlivesEvictionAndClose(t *testing.T) {
	p, l := newLedger(t)
	touch(p, 0)
	held, twin := must(p.Attach(0, 1)), must(p.Attach(0, 1))
	twin.Release()
	twin.Release()
	for i := range 2 * idleLimit {
		touch(p, 1+i)
	}
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	if !l.live[&held.Bytes(0, 1)[0]] || len(l.live) != 1 || l.releases != 0 {
		t.Errorf("%d mappings and %d releases, want only the one in use", len(l.live), l.releases)
	}
	held.Release()
	if _, err := p.Attach(0, 1); !errors.Is(err, ErrClosed) || !errors.Is(p.Close(), ErrClosed) {
		t.Errorf("got %v after Close, want ErrClosed", err)
	}
}

func TestGoroutinesShareTheCache(t *testing.T) {
	p, _ := newLedger(t)
	var group sync.WaitGroup
	for g := range 4 {
		group.Go(func() {
			for i := range 2000 {
				address := uintptr(i%(idleLimit+8))*pageSize + uintptr(g)
				a := must(p.Attach(address, 1))
				a.Bytes(address, 1)[0]++
				a.Release()
			}
		})
	}
	group.Wait()
}

func TestBadRanges(t *testing.T) {
	p, l := newLedger(t)
	for _, r := range []Attachment{
		{address: 8}, {address: 8, size: -1}, {address: 8, size: math.MaxInt}, {address: math.MaxUint64, size: 2},
	} {
		if _, err := p.Attach(r.address, r.size); !errors.Is(err, ErrRange) || l.attaches != 0 {
			t.Errorf("%d bytes at %#x: got %v, want ErrRange", r.size, r.address, err)
		}
	}
}

func TestBytesPanicsOutsideTheAttachment(t *testing.T) {
	p, _ := newLedger(t)
	a := must(p.Attach(100, 10))
	wantPanic := func(address uintptr, size int) {
		defer func() {
			if recover() == nil {
				t.Errorf("%d bytes at %d did not panic", size, address)
			}
		}()
		a.Bytes(address, size)
	}
	wantPanic(99, 1)
	wantPanic(100, 11)
	wantPanic(110, 1)
	wantPanic(100, -1)
	a.Release()
	wantPanic(100, 1)
}
