package adopt

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/tally"
)

// forkState lasts from BeforeFork to AfterFork.
type forkState struct {
	stopper  *freeze.Stopper
	gated    bool
	borrowed []edge
	withheld []Withheld
	scratch  []vma.Range // to unmap
}

// Withheld is adopted pages that a forked child is born without, and must copy from their segment.
type Withheld struct {
	vma.Mapping
	Segment int
}

// An edge is adopted pages that also hold bytes of no buffer.
type edge struct {
	freeze.Swap
	original vma.Mapping
	locked   bool
}

var everywhere = vma.Range{End: ^uintptr(0)}

// BeforeFork prepares for fork(2), which would leave adopted pages shared between
// parent and child. It returns the descriptors of the segments whose mappings the
// child must copy, as mpi/fork has it do, and if possible a way to stop the other
// threads meanwhile. Nothing is adopted or released until AfterFork.
func (s *Space) BeforeFork() (segments []int, stopper *freeze.Stopper) {
	s.mu.Lock()
	s.shrinkUnreserved()
	if len(s.pages.blocks) == 0 {
		return nil, nil
	}
	segments = []int{s.segment.Fd()}
	for _, huge := range s.huge {
		segments = append(segments, huge.Fd())
	}
	s.fork.stopper, _ = freeze.NewStopper() // BorrowEdges then reports the cause.
	return segments, s.fork.stopper
}

func (f *forkState) closeStopper() {
	if f.stopper != nil {
		f.stopper.Close()
		f.stopper = nil
	}
}

// BorrowEdges may follow BeforeFork, for a child that will run before it has its copy.
//
// Edge pages may hold malloc's state or the stack, which the child writes before
// any handler runs. They become private, while peers go on using the segment.
// Until AfterFork, other threads of this process and peers do not see each
// other's writes there.
//
// After an error the parent is still safe, but the child lacks the pages that Withheld lists.
func (s *Space) BorrowEdges() error {
	s.fork.closeStopper()
	s.gate.Lock()
	s.fork.gated = true
	if err := s.borrowEdges(); err != nil {
		s.withholdEdges()
		return fmt.Errorf("the forked child lacks adopted pages until its fork handlers run, and will crash if it touches them before: %w", err)
	}
	return nil
}

// Withheld is valid between BorrowEdges and AfterFork.
func (s *Space) Withheld() []Withheld { return s.fork.withheld }

// AfterFork shares borrowed pages again, with what this process and its peers
// have written meanwhile. After an error, peers no longer reach those pages.
func (s *Space) AfterFork() error {
	defer s.mu.Unlock()
	s.fork.closeStopper()
	if !s.fork.gated {
		return nil
	}
	defer s.gate.Unlock()
	err := s.returnEdges()
	for _, w := range s.fork.withheld {
		advise(w.Range, unix.MADV_DOFORK)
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

// withholdEdges keeps the edge pages that are still shared from the child.
func (s *Space) withholdEdges() {
	for _, run := range s.pages.runs(everywhere, isEdge) {
		mappings, _ := s.maps.In(run.Range)
		for _, m := range mappings {
			if s.owns(m) {
				advise(m.Range, unix.MADV_DONTFORK)
				s.fork.withheld = append(s.fork.withheld, Withheld{m, s.segmentOf(m).Fd()})
			}
		}
	}
}

func isEdge(p *page) bool { return p.covers == 0 }

func (s *Space) borrowEdges() error {
	var edges []edge
	err := s.eachMapping(everywhere, isEdge, func(m vma.Mapping, _ policy) error {
		// A device that holds the page is like a peer, as the same page comes back. A writer by CMA is not.
		if err := s.blocked.check(m.Range); err != nil {
			return err
		}
		baseline, err := s.fork.keep(mapPrivate(m))
		if err != nil {
			return err
		}
		staging, err := mapPrivate(m)
		if err == nil {
			edges = append(edges, edge{freeze.Swap{Mapping: m, Method: freeze.Borrow, Staging: staging.Start, Baseline: baseline.Start, Segment: s.segmentOf(m).Fd()}, m, isLocked(m.Range)})
		}
		return err
	})
	done := 0
	if err == nil && len(edges) > 0 {
		if err = checkFreezable(); err == nil {
			done, err = s.swapEdges(edges)
		}
	}
	s.fork.borrowed = edges[:done]
	for _, e := range edges[done:] {
		unmap(vma.Range{Start: e.Staging, End: e.Staging + e.Size()})
	}
	return err
}

func (s *Space) returnEdges() error {
	edges := s.fork.borrowed
	for i := range edges {
		e := &edges[i]
		alias, err := s.fork.keep(mmap(0, e.Size(), int(vma.ReadWrite), unix.MAP_SHARED|unix.MAP_NORESERVE, e.Segment, e.Start))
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
	tell := func() {
		for _, e := range edges {
			s.invalidateCaches(e.Range)
		}
	}
	tell()
	defer tell()
	defer tally.Frozen(time.Now())
	return freeze.Run(s.segment.Fd(), s.maps, swaps...)
}
