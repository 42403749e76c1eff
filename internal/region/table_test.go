package region

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/shm"
)

// space lends its addresses to regions that nobody touches.
var space [1 << 20]byte

func pointer(offset int) unsafe.Pointer { return unsafe.Pointer(&space[offset]) }
func address(offset int) uint64         { return uint64(uintptr(pointer(offset))) }

func newNode(t *testing.T) *node.Node {
	h, err := heap.New(-1)
	child.Must(t, err)
	t.Cleanup(func() { h.Segment().Close() })
	return &node.Node{Heap: h}
}

type span struct{ start, end int }

// naive is a table as a list, oldest first.
type naive []span

// reach returns the last end among the regions that hold a byte, or zero.
func (n naive) reach(offset int) (end int) {
	for _, s := range n {
		if s.start <= offset && offset < s.end {
			end = max(end, s.end)
		}
	}
	return end
}

func (n naive) covers(run layout.Run) bool {
	for i := range run.Count * run.Block {
		if n.reach(run.Offset+i/run.Block*run.Stride+i%run.Block) == 0 {
			return false
		}
	}
	return true
}

func TestTableAgreesWithAList(t *testing.T) {
	n := newNode(t)
	const extent = 30
	offsets := rapid.IntRange(0, extent)
	rapid.Check(t, func(t *rapid.T) {
		table := new(Table)
		g, reader := NewRegistry(n, table, settings.AdoptNever), NewReader(table, n.Heap.Mapper, wait.Watch{})
		defer g.Close()
		var list naive
		t.Repeat(map[string]func(*rapid.T){
			"attach": func(t *rapid.T) {
				for range rapid.IntRange(1, 3).Draw(t, "regions") {
					start, size := offsets.Draw(t, "start"), rapid.IntRange(0, 20).Draw(t, "size")
					if err := g.Attach(pointer(start), size); err != nil {
						t.Fatal(err)
					}
					list = append(list, span{start, start + size})
				}
			},
			"detach": func(t *rapid.T) {
				chosen := span{offsets.Draw(t, "start"), 0}
				if len(list) > 0 && rapid.Bool().Draw(t, "exact") {
					chosen = rapid.SampledFrom(list).Draw(t, "region")
				}
				err, want := g.DetachSized(pointer(chosen.start), chosen.end-chosen.start), rmaerr.ErrRange
				for i, s := range slices.Backward(list) {
					if s == chosen || s.start == chosen.start && !slices.Contains(list, chosen) {
						list, want = slices.Delete(list, i, i+1), nil
						break
					}
				}
				if !errors.Is(err, want) {
					t.Fatalf("got %v, want %v", err, want)
				}
			},
			"verify": func(t *rapid.T) {
				small := rapid.IntRange(1, 9)
				run := layout.Run{Offset: offsets.Draw(t, "offset"), Block: small.Draw(t, "block"),
					Count: small.Draw(t, "count"), Stride: rapid.IntRange(-9, 9).Draw(t, "stride")}
				want := list.covers(run)
				run.Offset += int(address(0))
				if err := reader.Verify([]layout.Run{run}); (err == nil) != want {
					t.Fatalf("got %v from %v", err, list)
				}
			},
			"": func(t *rapid.T) {
				for offset := range extent + 25 {
					r, err := reader.Find(address(offset))
					got, end := span{int(r.Start - address(0)), int(r.End - address(0))}, list.reach(offset)
					if end == 0 && errors.Is(err, rmaerr.ErrRange) {
						continue
					}
					if err != nil || got.start > offset || got.end != end || !slices.Contains(list, got) || r.Generation != *r.Current {
						t.Fatalf("at %d of %v: got %v in generation %d, %v", offset, list, got, r.Generation, err)
					}
				}
			},
		})
	})
}

// Ascending addresses, as from malloc, would turn a plain search tree into a list.
func TestManyAscendingRegions(t *testing.T) {
	g := NewRegistry(newNode(t), new(Table), settings.AdoptNever)
	count := shared.Rounds(30000)
	for i := range count {
		child.Must(t, g.Attach(pointer(2*i), 1))
	}
	for i := range count {
		if r, err := g.Find(address(2 * i)); err != nil || r.Start != address(2*i) {
			t.Fatalf("region %d: got %+v, %v", i, r, err)
		}
		child.Must(t, g.Detach(pointer(2*i)))
	}
	blocks := len(g.blocks)
	for i := range count {
		child.Must(t, g.Attach(pointer(i), 1))
	}
	if len(g.blocks) != blocks {
		t.Errorf("the table grew from %d chunks to %d, with all its records free", blocks, len(g.blocks))
	}
}

type published struct {
	Table
	searches atomic.Int64
	stop     atomic.Bool
}

func TestReaderInAnotherProcessSeesNoHalfUpdate(t *testing.T) {
	// Regions of 8 bytes that stay alternate with regions that come and go.
	const lasting, size = 16, 8
	p, reader := shared.Start(t, func(p *published, owner child.Conn) {
		segments, err := shm.Receive(owner.UnixConn)
		child.Must(t, err)
		base, r := uint64(owner.Hear()), NewReader(&p.Table, heap.NewMapper(segments[0]), wait.Watch{})
		for i := uint64(0); !p.stop.Load(); i++ {
			start := base + i%lasting*2*size
			if found, err := r.Find(start + size - 1); (err != nil || found.Start != start || found.Size() != size) && !t.Failed() {
				t.Errorf("the region at %#x: got %+v, %v", start, found, err)
			}
			p.searches.Add(1)
		}
	})
	n := newNode(t)
	g := NewRegistry(n, &p.Table, settings.AdoptNever)
	for i := range lasting {
		child.Must(t, g.Attach(pointer(i*2*size), size))
	}
	child.Must(t, shm.Send(reader.UnixConn, n.Heap.Segment()))
	reader.Tell(uintptr(address(0)))
	shared.Eventually(t, "the reader", func() bool { return p.searches.Load() > 0 })
	rounds := shared.Rounds(100000)
	for i := 0; i < rounds || p.searches.Load() < int64(rounds); i++ {
		passing := pointer(i%lasting*2*size + size)
		child.Must(t, errors.Join(g.Attach(passing, size), g.Detach(passing)))
	}
	p.stop.Store(true)
	reader.Wait()
}

func TestOwnerThatDiesWhileWritingEndsTheSearch(t *testing.T) {
	lost := wait.Watch{Check: func() error { return rmaerr.ErrPeerLost }}
	_, err := NewReader(&Table{Sequence: 1}, nil, lost).Find(address(0))
	child.WantError(t, err, rmaerr.ErrPeerLost, "")
}

func TestAbandonedTableStaysEmpty(t *testing.T) {
	n, table := newNode(t), new(Table)
	g, reader := NewRegistry(n, table, settings.AdoptNever), NewReader(table, n.Heap.Mapper, wait.Watch{})
	child.Must(t, g.Attach(pointer(0), 8))
	before, err := reader.Find(address(0))
	child.Must(t, err)
	g.Abandon()
	_, err = reader.Find(address(0))
	child.WantError(t, err, rmaerr.ErrRange, "not attached")

	next := NewRegistry(n, new(Table), settings.AdoptNever)
	child.Must(t, next.Attach(pointer(0), 8))
	if r, _ := next.Find(address(0)); r.record == before.record || *before.Current == before.Generation {
		t.Error("a late peer would keep its view, or write to another window's record")
	}
}
