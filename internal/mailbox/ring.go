package mailbox

import (
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

const (
	ringBytes     = 32<<10 - 2*arch.LineSize // so that a ring fills a block of the heap
	envelopeBytes = uint64(unsafe.Sizeof(envelope{}))
	recordAlign   = 64
)

// A ring carries records, each an envelope and its data, from one process to
// another. It lies in the reader's heap. Positions count bytes for ever.
//
// Ordering: the writer fills a record and then stores Tail, a release; the
// reader loads Tail, an acquire, before it reads the record. Head returns the
// space in the same way.
type ring struct {
	Bell wait.Counter // raised after anything that the reader may be waiting for
	Tail uint64
	_    [arch.LineSize - 24]byte
	Head uint64
	_    [arch.LineSize - 8]byte
	Data [ringBytes]byte
}

func recordSize(length int) uint64 {
	return (envelopeBytes + uint64(length) + recordAlign - 1) &^ (recordAlign - 1)
}

func (r *ring) write(position uint64, data []byte) {
	copy(r.Data[:], data[copy(r.Data[position%ringBytes:], data):])
}

func (r *ring) read(position uint64, into []byte) {
	copy(into[copy(into, r.Data[position%ringBytes:]):], r.Data[:])
}

// A ringWriter keeps its own copies of the positions, so that it reads the
// reader's cache line only when the ring seems full.
type ringWriter struct {
	*ring
	head, tail uint64
}

// put appends a whole message, if there is room for it.
func (w *ringWriter) put(e *envelope, data []byte) bool {
	end := w.tail + recordSize(len(data))
	if end-w.head > ringBytes {
		if w.head = atomic.LoadUint64(&w.Head); end-w.head > ringBytes {
			return false
		}
	}
	w.write(w.tail, wire.Bytes(e))
	w.write(w.tail+envelopeBytes, data)
	w.tail = end
	arch.StoreRelease64(&w.Tail, end)
	w.Bell.Add(1)
	return true
}

// peek reads the envelope of the oldest record, if there is one.
func (r *ring) peek(e *envelope) bool {
	if atomic.LoadUint64(&r.Tail) == r.Head {
		return false
	}
	r.read(r.Head, wire.Bytes(e))
	return true
}

// take removes the oldest record, which has length bytes of data, and copies as many as fit.
func (r *ring) take(length int, into []byte) {
	r.read(r.Head+envelopeBytes, into[:min(length, len(into))])
	arch.StoreRelease64(&r.Head, r.Head+recordSize(length))
}
