package node

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/shm"
)

// refetchTime keeps a process that is out of descriptors from dialing for every operation.
const refetchTime = time.Second

// SegmentID names one of the segments that a process offers to its node-mates.
type SegmentID uint32

// A node-mate gets these two when it connects, and any other when it first needs it.
const (
	HeapSegment    SegmentID = iota
	AdoptedSegment           // offsets are the owner's addresses
	firstOffered
)

// Place is where node-mates find some of a process's memory.
type Place struct {
	Segment SegmentID
	Offset  uint64
}

// A Locator returns where some memory lies, or a nil segment unless it knows all of it to be shared.
type Locator func(address uintptr, size int) (segment *shm.Segment, offset uint64)

// offers is the owner's side.
type offers struct {
	mu       sync.RWMutex
	segments []*shm.Segment // from firstOffered on
	locators []Locator
}

// Offer lets node-mates map a segment, which must stay open for good. It keeps its ID if offered again.
func (n *Node) Offer(segment *shm.Segment) SegmentID {
	if segment == n.Heap.Segment() {
		return HeapSegment
	}
	if n.Space != nil && segment == n.Space.Segment() {
		return AdoptedSegment
	}
	n.offers.mu.Lock()
	defer n.offers.mu.Unlock()
	index := slices.Index(n.offers.segments, segment)
	if index < 0 {
		index, n.offers.segments = len(n.offers.segments), append(n.offers.segments, segment)
	}
	return firstOffered + SegmentID(index)
}

// AddLocator tells Locate of shared memory that no heap.Mapper has mapped.
func (n *Node) AddLocator(locate Locator) {
	n.offers.mu.Lock()
	defer n.offers.mu.Unlock()
	n.offers.locators = append(n.offers.locators, locate)
}

// Locate offers memory that is shared already, whether it is this process's or a node-mate's.
func (n *Node) Locate(address uintptr, size int) (place Place, shared bool) {
	segment, offset := heap.Locate(address, size)
	n.offers.mu.RLock()
	locators := n.offers.locators
	n.offers.mu.RUnlock() // A locator may wait for a fork, that for a release, and that for Offer.
	for i := 0; segment == nil && i < len(locators); i++ {
		segment, offset = locators[i](address, size)
	}
	if segment == nil {
		return Place{}, false
	}
	return Place{n.Offer(segment), offset}, true
}

// handOver sends the segment with this ID, or none if there is no such offer.
func (o *offers) handOver(conn *net.UnixConn, id SegmentID) error {
	var found []*shm.Segment
	o.mu.RLock()
	if index := int(id - firstOffered); index < len(o.segments) {
		found = append(found, o.segments[index])
	}
	o.mu.RUnlock()
	return shm.Send(conn, found...)
}

// fetched is a node-mate's side.
type fetched struct {
	mappers sync.Map // of SegmentID to *heap.Mapper

	mu      sync.Mutex // held while fetching
	failure error
	failed  time.Time
}

// Map returns the local address of size bytes at a Place of the peer's, for the life of the process.
func (l *Link) Map(place Place, size int) (unsafe.Pointer, error) {
	mapper, err := l.mapper(place.Segment)
	if err != nil {
		return nil, err
	}
	return mapper.Map(place.Offset, size)
}

// known returns nil for a segment that this process has not got.
func (l *Link) known(id SegmentID) *heap.Mapper {
	switch id {
	case HeapSegment:
		return l.Heap
	case AdoptedSegment:
		return l.adopted
	}
	value, _ := l.fetched.mappers.Load(id)
	mapper, _ := value.(*heap.Mapper)
	return mapper
}

func (l *Link) mapper(id SegmentID) (*heap.Mapper, error) {
	if mapper := l.known(id); mapper != nil {
		return mapper, nil
	}
	f := &l.fetched
	f.mu.Lock()
	defer f.mu.Unlock()
	if mapper := l.known(id); mapper != nil {
		return mapper, nil
	}
	if f.failure != nil && time.Since(f.failed) < refetchTime {
		return nil, f.failure
	}
	segment, err := l.peer.fetch(id)
	if err != nil {
		f.failure, f.failed = fault.New(fault.ErrResources, "fetching a segment of rank %d: %w", l.peer.Rank, err), time.Now()
		return nil, f.failure
	}
	mapper := heap.NewMapper(segment)
	f.mappers.Store(id, mapper)
	return mapper, nil
}

// fetch uses a connection of its own, since the buffer of the lasting one would drop descriptors.
func (p *Peer) fetch(id SegmentID) (*shm.Segment, error) {
	if id < firstOffered {
		return nil, errors.New("it adopts no pages")
	}
	conn, err := p.callAgent()
	if err != nil {
		return nil, err
	}
	defer p.node.sockets.close(conn)
	if err := p.introduce(conn); err != nil {
		return nil, err
	}
	if _, err := conn.Write(wire.Bytes(&visit{OnlyFor: id})); err != nil {
		return nil, err
	}
	segments, err := shm.Receive(conn)
	if err != nil {
		return nil, err
	}
	if len(segments) == 0 {
		return nil, fmt.Errorf("it offers none with the ID %d", id)
	}
	return segments[0], nil
}
