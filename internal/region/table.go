// Package region records which memory a rank has put into a window, and what state
// each piece is in. The owner writes a Table in shared memory through a Registry,
// and node-mates search it through a Reader without asking the owner.
package region

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wait"
)

// State says how a node-mate can map a region.
type State uint32

// The states. Only the last two are final. In the others, some parts may be adopted.
const (
	Private    State = iota // the program's own memory
	Postponed               // the same, and an adoption has been refused for a reason that may pass
	Refused                 // the same, and adoption is off or has failed
	Adopted                 // the same, all moved to its Place
	BornShared              // at its Place from the start
)

// Adoptable reports whether it is worth asking for more of a region.
func (s State) Adoptable() bool { return s <= Postponed }

const (
	firstChunk = 8  // records; each further chunk doubles
	chunks     = 24 // so a window holds over 100 million attachments
	maxDepth   = 256
)

// Table is a treap of regions ordered by start, in which each node knows the region
// of its subtree that ends last. Records lie in chunks of the heap that stay until
// the window is freed, so a reader that races with the owner reads nonsense at worst.
//
// Ordering: Sequence is a sequence lock, odd while the owner writes. All accesses to
// it and to the records are sequentially consistent.
type Table struct {
	Sequence uint32
	Root     uint32
	Chunks   [chunks]uint64 // heap offsets
	_        [256 - 8 - 8*chunks]byte
}

type record struct {
	start, end  atomic.Uint64
	offset      atomic.Uint64
	generation  uint64        // raised by each detach, before the memory is released
	parts       atomic.Uint64 // the heap offset of the bitmap, or zero
	left, right atomic.Uint32
	endsLast    atomic.Uint32
	state       atomic.Uint32
	segment     atomic.Uint32
	asked       atomic.Uint32 // set by an origin that sends a Request, and cleared by the owner
}

// settle stores the state last, and readers load it first, so that they never pair it with an older Place.
func (c *record) settle(state State, place node.Place) {
	c.segment.Store(uint32(place.Segment))
	c.offset.Store(place.Offset)
	c.state.Store(uint32(state))
}

// Region is a consistent copy of one record.
type Region struct {
	Range
	State State
	Place node.Place // of Start, for what is Mappable
	// The region has not been detached while the word at Current equals Generation.
	Current    *uint64
	Generation uint64

	index  uint32
	parts  uint64
	record *record
}

// Reader searches a Table. It is safe for concurrent use.
type Reader struct {
	table  *Table
	heap   *heap.Mapper
	watch  wait.Watch
	chunks [chunks]atomic.Pointer[record]
}

// NewReader reads table, whose records lie in the heap that mapper maps.
func NewReader(table *Table, mapper *heap.Mapper, watch wait.Watch) *Reader {
	return &Reader{table: table, heap: mapper, watch: watch}
}

// Find returns, of the regions that hold the byte at address, the one that ends last.
func (r *Reader) Find(address uint64) (found Region, err error) {
	consistent := func() bool {
		before := atomic.LoadUint32(&r.table.Sequence)
		if before%2 != 0 {
			return false
		}
		found, err = r.search(address)
		return atomic.LoadUint32(&r.table.Sequence) == before
	}
	if !consistent() {
		if err := wait.Poll(&r.table.Sequence, r.watch, consistent); err != nil {
			return Region{}, err
		}
	}
	if err == nil && found.End <= address {
		return Region{}, rmaerr.New(rmaerr.ErrRange, "address %#x is not attached", address)
	}
	return found, err
}

func (r *Reader) search(address uint64) (best Region, err error) {
	at := func(index uint32) *record {
		found, failure := r.record(index)
		if failure != nil {
			err = failure
		}
		return found
	}
	consider := func(index uint32) {
		if c := at(index); c.end.Load() > best.End {
			best = Region{Range: Range{c.start.Load(), c.end.Load()}, State: State(c.state.Load()), parts: c.parts.Load(), index: index, record: c}
			best.Place = node.Place{Segment: node.SegmentID(c.segment.Load()), Offset: c.offset.Load()}
			best.Current, best.Generation = &c.generation, atomic.LoadUint64(&c.generation)
		}
	}
	for index, depth := atomic.LoadUint32(&r.table.Root), 0; index != 0 && depth < maxDepth; depth++ {
		here := at(index)
		if here.start.Load() > address {
			index = here.left.Load()
			continue
		}
		consider(index)
		consider(at(here.left.Load()).endsLast.Load())
		index = here.right.Load()
	}
	return best, err
}

// none stands for index zero. It has no children and holds no address.
var none record

// locate returns the chunk of a record, and its position there. Indices start at one.
func locate(index uint32) (chunk int, position uint) {
	n := uint(index) + firstChunk - 1
	chunk = bits.Len(n/firstChunk) - 1
	return chunk, n - firstChunk<<chunk
}

func chunkSize(chunk int) int { return firstChunk << chunk * int(unsafe.Sizeof(record{})) }

func (r *Reader) record(index uint32) (*record, error) {
	if index == 0 {
		return &none, nil
	}
	chunk, position := locate(index)
	first := r.chunks[chunk].Load()
	if first == nil {
		pointer, err := r.heap.Map(atomic.LoadUint64(&r.table.Chunks[chunk]), chunkSize(chunk))
		if err != nil {
			return &none, err
		}
		first = (*record)(pointer)
		r.chunks[chunk].Store(first)
	}
	return (*record)(unsafe.Add(unsafe.Pointer(first), position*uint(unsafe.Sizeof(record{})))), nil
}

// Verify checks that every byte of the runs, whose offsets are addresses, is
// attached. A block may span regions that adjoin or overlap.
func (r *Reader) Verify(runs []layout.Run) (err error) {
	var last Region
	for _, run := range runs {
		for i := range run.Count {
			address, left := uint64(run.Offset+i*run.Stride), run.Block
			for !last.Holds(address, left) {
				if last, err = r.Find(address); err != nil {
					return err
				}
				step := min(last.End-address, uint64(left))
				address, left = address+step, left-int(step)
			}
		}
	}
	return nil
}
