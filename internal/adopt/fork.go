package adopt

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// A Range tells a forked child to move its private Copy of Size bytes over
// Address. It is laid out as struct shmrma_fork_range in mpi/fork.
type Range struct{ Address, Size, Copy uintptr }

// forkState lasts from BeforeFork to AfterFork.
type forkState struct {
	gated    bool
	borrowed []edge
	withheld []vma.Range // from the child, for want of a copy
	scratch  []vma.Range // to unmap
}

// An edge is adopted pages that also hold bytes of no buffer.
type edge struct {
	freeze.Swap
	original vma.Mapping
	locked   bool
}

var everywhere = vma.Range{End: ^uintptr(0)}

// BeforeFork prepares for fork(2), which would leave adopted pages shared
// between parent and child. AfterFork must follow in the parent, also after an
// error; until then the gate is held and nothing is adopted or released.
//
// Pages that buffers cover entirely stay shared. The child inherits a snapshot of
// them, and moves the returned ranges into place. The slice is not Go memory, so
// C may keep it until AfterFork.
//
// Edge pages may hold malloc's state or the stack, which the child writes before
// any handler runs. They become private, while peers go on using the segment.
// Meanwhile other threads of this process and peers do not see each other's
// writes there, so an atomic update of one word by both must wait for AfterFork.
//
// After an error the parent is still safe, but the child lacks some pages.
func (s *Space) BeforeFork() ([]Range, error) {
	s.mu.Lock()
	if len(s.pages.blocks) == 0 {
		return nil, nil
	}
	s.gate.Lock()
	s.fork.gated = true
	ranges, snapshotErr := s.snapshotCovered()
	if err := errors.Join(snapshotErr, s.borrowEdges()); err != nil {
		return ranges, fmt.Errorf("the forked child lacks adopted pages, and will crash if it touches them: %w", err)
	}
	return ranges, nil
}

// AfterFork shares the edge pages again, with what this process and its peers
// have written meanwhile. After an error, peers no longer reach those pages.
func (s *Space) AfterFork() error {
	defer s.mu.Unlock()
	if !s.fork.gated {
		return nil
	}
	defer s.gate.Unlock()
	err := s.returnEdges()
	for _, r := range s.fork.withheld {
		advise(r, unix.MADV_DOFORK)
	}
	for _, r := range s.fork.scratch {
		unmap(r)
	}
	s.fork = forkState{}
	if err != nil {
		return fmt.Errorf("%w: after a fork: %w", ErrLost, err)
	}
	return nil
}

func (f *forkState) keep(r vma.Range, err error) (vma.Range, error) {
	f.scratch = append(f.scratch, r)
	return r, err
}

// withhold keeps the matching pages that are still shared from the child.
func (s *Space) withhold(match func(*page) bool) {
	for _, run := range s.pages.runs(everywhere, match) {
		mappings, _ := s.maps.In(run.Range)
		for _, m := range mappings {
			if s.owns(m) {
				advise(m.Range, unix.MADV_DONTFORK)
				s.fork.withheld = append(s.fork.withheld, m.Range)
			}
		}
	}
}

func isCovered(p *page) bool { return p.covers > 0 }
func isEdge(p *page) bool    { return p.covers == 0 }

// snapshotCovered copies, since a private mapping of the segment would show the parent's later writes.
func (s *Space) snapshotCovered() (list []Range, err error) {
	var ranges []Range
	err = s.eachMapping(everywhere, isCovered, func(m vma.Mapping, _ policy) error {
		snapshot, err := s.fork.keep(mapPrivate(m))
		if err != nil {
			return err
		}
		if errno := freeze.LoadData(s.segment.Fd(), m.Start, m.End, snapshot.Start); errno != 0 {
			return fmt.Errorf("copy %v: %w", m.Range, errno)
		}
		ranges = append(ranges, Range{m.Start, m.Size(), snapshot.Start})
		return nil
	})
	if err == nil && len(ranges) > 0 {
		var memory vma.Range
		if memory, err = s.fork.keep(mmap(0, uintptr(len(ranges))*unsafe.Sizeof(Range{}), int(vma.ReadWrite), private, -1, 0)); err == nil {
			list = unsafe.Slice((*Range)(memory.Pointer()), len(ranges))
			copy(list, ranges)
		}
	}
	if err != nil {
		s.withhold(isCovered)
	}
	return list, err
}

func (s *Space) borrowEdges() error {
	var edges []edge
	err := s.eachMapping(everywhere, isEdge, func(m vma.Mapping, _ policy) error {
		baseline, err := s.fork.keep(mapPrivate(m))
		if err != nil {
			return err
		}
		staging, err := mapPrivate(m)
		if err == nil {
			edges = append(edges, edge{freeze.Swap{Mapping: m, Method: freeze.Borrow, Staging: staging.Start, Baseline: baseline.Start}, m, isLocked(m.Range)})
		}
		return err
	})
	done := 0
	if err == nil && len(edges) > 0 {
		if _, err = checkFreezable(); err == nil {
			done, err = s.swapEdges(edges)
		}
	}
	s.fork.borrowed = edges[:done]
	for _, e := range edges[done:] {
		unmap(vma.Range{Start: e.Staging, End: e.Staging + e.Size()})
	}
	if err != nil {
		s.withhold(isEdge)
	}
	return err
}

func (s *Space) returnEdges() error {
	edges := s.fork.borrowed
	for i := range edges {
		e := &edges[i]
		alias, err := s.fork.keep(s.alias(e.Range))
		if err != nil {
			return err
		}
		e.Method, e.Staging = freeze.Return, alias.Start
		e.Inode, e.Access = 0, e.Access&^vma.Shared|vma.ReadWrite
	}
	for len(edges) > 0 {
		done, err := s.swapEdges(edges)
		for _, e := range edges[:done] {
			restore(e.original, e.locked)
		}
		if !errors.Is(err, freeze.ErrChanged) {
			return err
		}
		edges = edges[done+1:] // Another thread has unmapped this one, which orphans it.
	}
	return nil
}

func (s *Space) swapEdges(edges []edge) (done int, err error) {
	swaps := make([]freeze.Swap, len(edges))
	for i, e := range edges {
		swaps[i] = e.Swap
	}
	return freeze.Run(s.segment.Fd(), s.maps, swaps...)
}
