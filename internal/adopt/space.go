// Package adopt turns a process's private pages into shared ones in place, and back.
//
// Adopting copies the pages under a buffer into the process's one segment and
// maps that over them, so the owner's addresses stay and peers can map the same
// pages. Package freeze sees to it that no concurrent write is lost.
// docs/adoption.md lists the hazards.
package adopt

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
	"github.com/shmrma/shmrma/internal/adopt/holders"
	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/regcache"
	"github.com/shmrma/shmrma/shm"
)

var (
	// ErrRefused reports that memory was left as it was. The message gives the reason.
	ErrRefused = errors.New("adoption refused")
	// ErrStillShared reports that pages could not be made private again. They
	// hold the right data, but Go memory among them must stay pinned.
	ErrStillShared = errors.New("adopted pages stay shared")
	// ErrLost reports a lease that was released, or whose memory the program has unmapped.
	ErrLost = errors.New("adopted pages are gone")
)

var pageSize = uintptr(os.Getpagesize())

// A Space is the adopted memory of this process, which has only one.
// It is safe for concurrent use.
type Space struct {
	Caches regcache.Caches // nil outside an MPI; set before the first adoption
	// AskPeersToDrop, if set as early, has other processes take part of a segment out of their page tables.
	AskPeersToDrop func(segment *shm.Segment, start, end uintptr)

	gate          sync.Locker
	segment       *shm.Segment
	device, inode uint64
	block         uintptr // the unit in which the segment's memory is freed

	mu      sync.Mutex // taken before the gate
	maps    *vma.Maps  // opened by the first adoption and kept, for releasing
	pages   pageTable
	serial  uint64 // of the latest lease
	staging stagingArea
	blocked blockedRanges
	fork    forkState

	holders *holders.Inspector

	budget     mappingBudget
	huge       []*hugeSegment
	unreserved []vma.Mapping // released huge pages that must not meet a fork
	retrying   []func()      // to call when no page is shared without a lease
}

// NewSpace returns an empty space. The gate is held around every swap, and
// must keep out the processes that write to this one by CMA. For safeDevices, see holders.New.
func NewSpace(gate sync.Locker, safeDevices ...string) (*Space, error) {
	segment, err := shm.Create("shmrma-adopted", 0)
	if err != nil {
		return nil, err
	}
	var info unix.Stat_t
	if err := unix.Fstat(segment.Fd(), &info); err != nil {
		segment.Close()
		return nil, fmt.Errorf("identify the adoption segment: %w", err)
	}
	return &Space{
		gate: gate, segment: segment, device: info.Dev, inode: info.Ino, block: blockSize(uintptr(info.Blksize)),
		holders: holders.New(safeDevices),
	}, nil
}

// Segment returns the sparse segment in which a page's offset is its address.
// Peers may keep their mappings of it for ever.
func (s *Space) Segment() *shm.Segment { return s.segment }

// A Lease keeps the pages under one buffer shared.
type Lease struct {
	space    *Space
	buffer   vma.Range
	huge     *hugeSegment // nil if its pages are small
	serial   uint64
	released bool
}

// Adopt shares the pages under a buffer, which may overlap others. The caller
// pins Go memory first. An error matches ErrRefused, or, if a failure half way
// could not be undone, ErrStillShared.
func (s *Space) Adopt(address, size uintptr) (*Lease, error) {
	const limit = 1 << 62 // Offsets are signed.
	if address >= limit || size >= limit {
		return nil, fmt.Errorf("%w: %d bytes at %#x are outside the address space", ErrRefused, size, address)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	lease := &Lease{space: s, buffer: vma.Range{Start: address, End: address + size}, serial: s.serial}
	if touched, err := s.shareAll(lease); err != nil {
		if touched {
			if stuck := s.unshareIdle(lease.pages()); stuck != nil {
				lease.split()
				return nil, fmt.Errorf("%w: %w; undoing that: %w", ErrStillShared, err, stuck)
			}
		}
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	lease.count(+1)
	if address%pageSize != 0 { // as after malloc's header; a page that is aligned may be huge
		lease.split()
	}
	return lease, nil
}

// Check tells whether the buffer still lies in the pages that were adopted.
// Programs free buffers before their windows, and the address gets reused.
func (l *Lease) Check() error {
	s := l.space
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.released {
		return fmt.Errorf("%w: %v was released", ErrLost, l.buffer)
	}
	pages := l.pages()
	if _, err := s.survey(pages); err != nil {
		return err
	}
	for at := pages.Start; at < pages.End; at += pageSize {
		if !l.holds(s.pages.find(at)) {
			return fmt.Errorf("%w: the program has unmapped page %#x of %v", ErrLost, at, l.buffer)
		}
	}
	return nil
}

// Release makes the pages that no other lease holds private again. Peers must
// have finished with the buffer. An error matches ErrStillShared; calling
// Release again, or Retry, tries again.
func (l *Lease) Release() error {
	s := l.space
	s.mu.Lock()
	defer s.mu.Unlock()
	if !l.released {
		l.released = true
		l.count(-1)
	}
	if err := s.unshareIdle(l.pages()); err != nil {
		l.split()
		return fmt.Errorf("%w: %w", ErrStillShared, err)
	}
	return nil
}

func (l *Lease) pages() vma.Range {
	if l.buffer.Size() == 0 {
		return vma.Range{}
	}
	return roundOut(l.buffer, l.pageSize())
}

// holds is false for a page that was orphaned, even if a later lease has adopted its address.
func (l *Lease) holds(p *page) bool { return p != nil && p.provenance.serial <= l.serial }

func (l *Lease) count(delta int32) {
	pages := l.pages()
	for at := pages.Start; at < pages.End; at += pageSize {
		if p := l.space.pages.find(at); l.holds(p) {
			p.leases += delta
			if whole := roundOut(vma.Range{Start: at, End: at + 1}, l.pageSize()); whole.Clip(l.buffer) == whole {
				p.covers += delta
			}
		}
	}
}

func (s *Space) owns(m vma.Mapping) bool {
	return m.Inode == s.inode && m.Device == s.device && m.Offset == uint64(m.Start) || s.hugeOwner(m) != nil
}

// survey returns the mappings in r, and orphans the adopted pages that are no longer among them.
func (s *Space) survey(r vma.Range) (mappings []vma.Mapping, err error) {
	if s.maps == nil {
		if s.maps, err = vma.Open(); err != nil {
			return nil, err
		}
	}
	if mappings, err = s.maps.In(r); err != nil {
		return nil, err
	}
	for _, m := range mappings {
		if s.owns(m) {
			s.forget(vma.Range{Start: r.Start, End: m.Start})
			r.Start = m.End
		}
	}
	s.forget(r)
	return mappings, nil
}

// forget drops pages that the process no longer maps from the table and the segment.
func (s *Space) forget(r vma.Range) {
	for _, run := range s.pages.runs(r, func(*page) bool { return true }) {
		s.pages.remove(run.Range)
		_ = s.discard(run.Range) // This only frees memory: the next adoption resets it.
		for _, h := range s.huge {
			_ = h.discard(run.Range)
		}
	}
}

func (s *Space) swap(swap freeze.Swap) error {
	return s.withCachesInvalidated(swap.Range, func() error {
		if err := s.shutGate(swap.Method); err != nil {
			return err
		}
		defer s.gate.Unlock()
		if err := s.swapUnlessHeld(swap); err != nil {
			return fmt.Errorf("swapping %v: %w", swap.Range, err)
		}
		return nil
	})
}
