package node

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/shm"
)

// SegmentID names one of the segments that a process offers to its node-mates.
type SegmentID uint32

// A node-mate gets these two when it connects, and any other when it first needs it.
const (
	HeapSegment    SegmentID = iota
	AdoptedSegment           // offsets are the owner's addresses
	firstOffered

	// dedicatedSegment marks the ID of a segment that holds one block and goes with it.
	dedicatedSegment SegmentID = 1 << 31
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
	segments map[SegmentID]*shm.Segment
	ids      map[*shm.Segment]SegmentID
	count    SegmentID // ever made, so that a new one is not taken for an old one
	locators []Locator
}

// Offer lets node-mates map a segment, which must stay open for as long as its Mapper does. It keeps its ID if offered again.
func (n *Node) Offer(segment *shm.Segment) SegmentID {
	if segment == n.Heap.Segment() {
		return HeapSegment
	}
	if n.Space != nil && segment == n.Space.Segment() {
		return AdoptedSegment
	}
	id, _ := n.offers.add(segment, 0)
	return id
}

func (o *offers) add(segment *shm.Segment, mark SegmentID) (id SegmentID, isNew bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if id, known := o.ids[segment]; known {
		return id, false
	}
	if o.ids == nil {
		o.ids, o.segments = map[*shm.Segment]SegmentID{}, map[SegmentID]*shm.Segment{}
	}
	id = (firstOffered + o.count) | mark
	o.ids[segment], o.segments[id] = id, segment
	o.count++
	return id, true
}

// addDedicated offers a dedicated segment until its mapping ends.
func (o *offers) addDedicated(mapping *heap.Mapping) SegmentID {
	id, isNew := o.add(mapping.Segment(), dedicatedSegment)
	if isNew {
		mapping.AtEnd(func() { o.withdraw(mapping.Segment()) })
	}
	return id
}

// withdraw ends any offer of a segment that is about to be closed.
func (o *offers) withdraw(segment *shm.Segment) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if id, offered := o.ids[segment]; offered {
		delete(o.ids, segment)
		delete(o.segments, id)
	}
}

// AddLocator tells Locate of shared memory that package heap has not mapped.
func (n *Node) AddLocator(locate Locator) {
	n.offers.mu.Lock()
	defer n.offers.mu.Unlock()
	n.offers.locators = append(n.offers.locators, locate)
}

// Locate offers memory that is shared already, whether it is this process's or a node-mate's.
func (n *Node) Locate(address uintptr, size int) (place Place, shared bool) {
	if mapping, offset := heap.Locate(address, size); mapping != nil && mapping.Segment() != nil {
		if mapping.Dedicated() {
			return Place{n.offers.addDedicated(mapping), offset}, true
		}
		return Place{n.Offer(mapping.Segment()), offset}, true
	}
	n.offers.mu.RLock()
	locators := n.offers.locators
	n.offers.mu.RUnlock() // A locator may wait for a fork, that for a release, and that for Offer.
	for _, locate := range locators {
		if segment, offset := locate(address, size); segment != nil {
			return Place{n.Offer(segment), offset}, true
		}
	}
	return Place{}, false
}

// handOver sends the segment with this ID, or none if there is no such offer.
func (o *offers) handOver(conn *net.UnixConn, id SegmentID) error {
	o.mu.RLock() // keeps a dedicated segment open; the connection is new, so sending does not wait
	defer o.mu.RUnlock()
	if segment := o.segments[id]; segment != nil {
		return shm.Send(conn, segment)
	}
	return shm.Send(conn)
}

// fetched is a node-mate's side.
type fetched struct {
	mu        sync.Mutex // held while fetching
	mappers   sync.Map   // of SegmentID to *heap.Mapper
	dedicated sync.Map   // of SegmentID to *heap.Mapping
}

// Hold returns a mapping of size bytes at a Place of the peer's, which the caller releases.
func (l *Link) Hold(place Place, size int) (*heap.Mapping, error) {
	if place.Segment&dedicatedSegment != 0 {
		return l.holdDedicated(place, size)
	}
	mapper, err := l.mapper(place.Segment)
	if err != nil {
		return nil, err
	}
	return mapper.Hold(place.Offset, size)
}

func (l *Link) holdDedicated(place Place, size int) (*heap.Mapping, error) {
	id, f := place.Segment, &l.fetched
	f.mu.Lock()
	defer f.mu.Unlock()
	if known, ok := f.dedicated.Load(id); ok && known.(*heap.Mapping).HoldAgain() {
		return known.(*heap.Mapping), nil
	}
	segment, err := l.takeDedicated(place, size)
	if err != nil {
		if segment, err = l.fetch(id); err != nil {
			return nil, err
		}
	}
	mapping, err := heap.MapDedicated(segment)
	if err == nil {
		f.dedicated.Store(id, mapping)
		mapping.AtEnd(func() { f.dedicated.CompareAndDelete(id, mapping) })
	}
	return mapping, err
}

// takeDedicated copies the peer's descriptor, which Linux 5.6 allows where it allows CMA. Asking
// the agent takes milliseconds if that must wait for the core of a rank that spins.
func (l *Link) takeDedicated(place Place, size int) (*shm.Segment, error) {
	theirs, offset := heap.SplitDedicated(place.Offset)
	if l.NoCMA != nil || theirs == 0 || l.peer.Err() != nil {
		return nil, errors.ErrUnsupported
	}
	process, err := unix.PidfdOpen(l.CMA.PID(), 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(process)
	fd, err := unix.PidfdGetfd(process, theirs, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// The number has another file if the block was freed while its region was read.
	var file unix.Stat_t
	if name, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); !strings.Contains(name, heap.DedicatedName) ||
		unix.Fstat(fd, &file) != nil || uint64(file.Size) < offset+uint64(size) {
		return nil, errors.ErrUnsupported
	}
	return shm.Open(fd)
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
	segment, err := l.fetch(id)
	if err != nil {
		return nil, err
	}
	mapper := heap.NewMapper(segment)
	f.mappers.Store(id, mapper)
	return mapper, nil
}

func (l *Link) fetch(id SegmentID) (*shm.Segment, error) {
	segment, err := l.peer.fetch(id)
	if err != nil {
		return nil, rmaerr.New(rmaerr.ErrResources, "fetching a segment of rank %d: %w", l.peer.Rank, err)
	}
	return segment, nil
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
	if err := wire.Send(conn, wire.Bytes(&linkRequest{OnlyFor: id})); err != nil {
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
