package route

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
)

// A use is what a region is mapped for.
type use int

const (
	operations use = iota // which check that it is still attached
	pointers              // which the program and its MPI may know of until the window is freed
)

const (
	// remapTime keeps a process that lacks descriptors or addresses from trying for every operation.
	remapTime = time.Second
	// bytesPerLook is how much new mapping pays for one look at whether an old one is still needed.
	bytesPerLook = 4 << 10
	// lingerTime outlasts an operation that a thread began before the detach. Those take no lock, and leave no trace.
	lingerTime = 10 * time.Second
)

// held is the mappings that a Target keeps: each until Close, or until its region is seen to be detached.
type held struct {
	mu       sync.Mutex
	mappings map[regionKey]heldMapping
	retired  map[*heap.Mapping]time.Time // of detached regions, each held once, and since when
	looks    int                         // that the next sweep may take
	refusal  error
	refused  time.Time
}

type regionKey struct {
	current    *uint64
	generation uint64
	place      node.Place
}

type heldMapping struct {
	*heap.Mapping
	use use
}

// hold returns the local address of a region's Place. If canCopy, operations can do without.
// If lenient, another thread's operation may meet a detach.
func (h *held) hold(link *node.Link, r *region.Region, use use, canCopy, lenient bool) (unsafe.Pointer, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := regionKey{r.Current, r.Generation, r.Place}
	known, ok := h.mappings[key]
	if !ok {
		h.sweep(r.Size(), lenient, time.Now())
		var err error
		if use == operations && canCopy {
			known.Mapping, err = h.mapIfAffordable(link, r)
		} else {
			known.Mapping, err = link.Hold(r.Place, r.Size())
		}
		if err != nil {
			return nil, err
		}
	}
	if !known.Lasting() {
		if h.mappings == nil {
			h.mappings = map[regionKey]heldMapping{}
		}
		h.mappings[key] = heldMapping{known.Mapping, max(known.use, use)}
	}
	return known.At(r.Place.Offset), nil
}

// mapIfAffordable leaves the program, under ulimit -v, at least as much as it takes.
func (h *held) mapIfAffordable(link *node.Link, r *region.Region) (mapping *heap.Mapping, err error) {
	if h.refusal != nil && time.Since(h.refused) < remapTime {
		return nil, h.refusal
	}
	if h.refusal = heap.CheckRoom(2 * uint64(r.Size())); h.refusal == nil {
		mapping, h.refusal = link.Hold(r.Place, r.Size())
	}
	if h.refusal != nil {
		h.refused = time.Now()
	}
	return mapping, h.refusal
}

// sweep releases the mappings of detached regions, before size more bytes are mapped.
func (h *held) sweep(size int, linger bool, now time.Time) {
	if h.looks += 2 + size/bytesPerLook; h.looks < len(h.mappings)+len(h.retired) {
		return
	}
	h.looks = 0
	for key, mapping := range h.mappings {
		if mapping.use == operations && atomic.LoadUint64(key.current) != key.generation {
			h.retire(mapping.Mapping, now)
			delete(h.mappings, key)
		}
	}
	for mapping, since := range h.retired {
		if !linger || now.Sub(since) > lingerTime {
			mapping.Release()
			delete(h.retired, mapping)
		}
	}
}

func (h *held) retire(mapping *heap.Mapping, now time.Time) {
	if _, again := h.retired[mapping]; again {
		mapping.Release()
	} else if h.retired == nil {
		h.retired = map[*heap.Mapping]time.Time{}
	}
	h.retired[mapping] = now
}

func (h *held) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, mapping := range h.mappings {
		mapping.Release()
	}
	for mapping := range h.retired {
		mapping.Release()
	}
	h.mappings, h.retired = nil, nil
}
