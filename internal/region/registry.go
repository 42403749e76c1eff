package region

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/tally"
	"github.com/shmrma/shmrma/internal/wait"
)

var (
	errNever  = errors.New("adoption is set to never")
	errClosed = rmaerr.New(rmaerr.ErrFreed, "its regions are gone")
)

// Registry is the owner's side of a Table. It is safe for concurrent use.
type Registry struct {
	*Reader
	node   *node.Node
	policy settings.Adoption

	mu      sync.Mutex
	blocks  []heap.Block
	byIndex []*attachment // index zero is unused
	byStart map[uint64]*attachment
	unused  []uint32
}

type attachment struct {
	Range
	base     unsafe.Pointer // keeps Go memory alive
	index    uint32
	priority uint64 // in the treap
	record   *record
	earlier  *attachment // with the same start
	adoption
}

// NewRegistry manages a zeroed table.
func NewRegistry(n *node.Node, table *Table, policy settings.Adoption) *Registry {
	return &Registry{
		Reader: NewReader(table, n.Heap.Mapper, wait.Watch{}), node: n, policy: policy,
		byIndex: make([]*attachment, 1, 2), byStart: map[uint64]*attachment{},
	}
}

// Attach adds a region. Regions may overlap, and need not be mapped.
func (g *Registry) Attach(base unsafe.Pointer, size int) error {
	start := uint64(uintptr(base))
	if size < 0 || start+uint64(size) < start {
		return rmaerr.New(rmaerr.ErrArgument, "a region of %d bytes at %#x", size, start)
	}
	state := Private
	place, shared := g.node.Locate(uintptr(base), size)
	if shared {
		state = BornShared
	} else if refusal := g.forbidden(); refusal != nil {
		state = Refused
		if size > 0 && g.node.NoXPMEM != nil {
			tally.Refused("adoption", refusal)
		}
	}
	a := &attachment{Range: Range{start, start + uint64(size)}, base: base, priority: rand.Uint64()}
	if err := g.enter(a, state, place); err != nil {
		return err
	}
	if state == Private && g.policy == settings.AdoptAlways && size > 0 {
		_ = g.adoptAll(a) // a refusal leaves the region on a copy route
	}
	return nil
}

func (g *Registry) forbidden() error {
	if g.policy == settings.AdoptNever {
		return errNever
	}
	return g.node.NoAdoption
}

func (g *Registry) enter(a *attachment, state State, place node.Place) (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed() {
		return errClosed
	}
	if a.index, err = g.newIndex(); err != nil {
		return err
	}
	a.record, a.earlier = g.at(a.index), g.byStart[a.Start]
	g.byIndex[a.index], g.byStart[a.Start] = a, a

	atomic.AddUint32(&g.table.Sequence, 1)
	a.record.start.Store(a.Start)
	a.record.end.Store(a.End)
	a.record.parts.Store(0)
	a.record.asked.Store(0)
	a.record.settle(state, place)
	atomic.StoreUint32(&g.table.Root, g.insert(g.table.Root, a.index))
	atomic.AddUint32(&g.table.Sequence, 1)
	return nil
}

func (g *Registry) newIndex() (uint32, error) {
	if last := len(g.unused) - 1; last >= 0 {
		index := g.unused[last]
		g.unused = g.unused[:last]
		return index, nil
	}
	index := uint32(len(g.byIndex))
	if chunk, _ := locate(index); chunk == chunks {
		return 0, rmaerr.New(rmaerr.ErrResources, "a window holds at most %d attachments", index-1)
	} else if chunk == len(g.blocks) {
		block, err := g.node.Heap.Alloc(chunkSize(chunk))
		if err != nil {
			return 0, err
		}
		g.blocks = append(g.blocks, block)
		g.chunks[chunk].Store((*record)(block.Pointer))
		atomic.StoreUint64(&g.table.Chunks[chunk], block.Offset)
	}
	g.byIndex = append(g.byIndex, nil)
	return index, nil
}

// Detach removes the newest region that starts at base, and makes its pages private
// again. No operation may be under way on its bytes, even if another region holds them too.
func (g *Registry) Detach(base unsafe.Pointer) error { return g.DetachSized(base, -1) }

// DetachSized is Detach, but prefers the newest region that also has the given size.
func (g *Registry) DetachSized(base unsafe.Pointer, size int) error {
	start := uint64(uintptr(base))
	g.mu.Lock()
	a := g.unlink(start, size)
	if a == nil {
		g.mu.Unlock()
		return rmaerr.New(rmaerr.ErrRange, "no attachment starts at %#x", start)
	}
	g.shrink(func() uint32 { return g.remove(g.table.Root, a.index) }, a)
	g.mu.Unlock()

	g.release(a)

	// Only now can no adoption write to the record.
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed() {
		g.node.Heap.Free(a.parts)
		g.byIndex[a.index] = nil
		g.unused = append(g.unused, a.index)
	}
	return nil
}

// unlink takes an attachment out of byStart, or returns nil.
func (g *Registry) unlink(start uint64, size int) *attachment {
	newest := g.byStart[start]
	if newest == nil {
		return nil
	}
	for later := newest; later.Size() != size && later.earlier != nil; later = later.earlier {
		if a := later.earlier; a.Size() == size {
			later.earlier = a.earlier
			return a
		}
	}
	if g.byStart[start] = newest.earlier; newest.earlier == nil {
		delete(g.byStart, start)
	}
	return newest
}

// shrink removes regions from the table, by a function that returns the new root.
func (g *Registry) shrink(remove func() uint32, gone ...*attachment) {
	atomic.AddUint32(&g.table.Sequence, 1)
	for _, a := range gone {
		if a != nil {
			atomic.AddUint64(&a.record.generation, 1)
		}
	}
	atomic.StoreUint32(&g.table.Root, remove())
	atomic.AddUint32(&g.table.Sequence, 1)
}

// Abandon is Close for a table that peers may still search: they find it empty, and
// its chunks are never reused.
func (g *Registry) Abandon() {
	g.mu.Lock()
	g.shrink(func() uint32 { return 0 }, g.byIndex...)
	g.blocks, g.byStart = nil, nil
	g.mu.Unlock()
	g.Close()
}

// Withdraw empties the table and makes every region private again, for an owner that cannot
// wait for its peers. The regions' memory stays referenced until Close or Abandon.
func (g *Registry) Withdraw() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shrink(func() uint32 { return 0 }, g.byIndex...)
	for _, a := range g.byIndex {
		if a != nil {
			g.release(a)
		}
	}
}

// Close releases every region. No peer may use the table any more, but an adoption
// may still be under way, on behalf of one that has died.
func (g *Registry) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, a := range g.byIndex {
		if a != nil {
			g.release(a)
			if !g.closed() {
				g.node.Heap.Free(a.parts)
			}
		}
	}
	for _, block := range g.blocks {
		g.node.Heap.Free(block)
	}
	g.byIndex, g.byStart, g.blocks = nil, nil, nil
}

func (g *Registry) closed() bool { return g.byStart == nil }
