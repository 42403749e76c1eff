package comm

import (
	"unsafe"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// A transfer moves bytes between two ranks that have agreed on their number.
//
// Long data is lent to a node-mate, which reads it where it lies:
//
//	sender                  receiver
//	where it is      --->
//	                        reads
//	                 <---   whether it could
//	the all-clear    --->
//
// A sender that gives up on the collective gets its buffer back at once, and one that dies
// leaves its PID to another process. So what was read counts only after the all-clear.
// For the same reason, nobody writes into a peer.
//
// All else goes in pieces, of which two are under way at a time. That keeps them within a
// node-mate's ring, and bounds what an agent holds for a slow rank.

const (
	localPiece  = 15 << 10 // two fit in a mailbox's ring
	remotePiece = 256 << 10
	longestRead = 1 << 20 // for which an adoption has to wait
	// segmentBytes is how much a rank combines at a time. Both operands then stay in its core's cache.
	segmentBytes = 256 << 10
)

// The steps of a transfer. Piece i is step firstPiece+2i, and its receipt the next.
const (
	placeStep = iota
	outcomeStep
	allClearStep
	firstPiece
)

// A leg is one direction of a transfer. One without data involves no rank.
type leg struct {
	rank int
	data []byte
}

// transfer sends out and receives in, which must not overlap. A node-mate copies the data once,
// by CMA. In one phase, at most one leg goes from any rank to any other.
func (s *communicator) transfer(out, in leg) error {
	// This puts the buffer on the heap, where unlike a stack it never moves.
	s.lent = out.data
	address := uintptr(unsafe.Pointer(unsafe.SliceData(out.data)))
	out, in, err := s.lend(out, in, uint64(address), func(peer *node.Peer, address uint64) bool {
		return s.readByCMA(peer, in.data, uintptr(address)) == nil
	})
	s.lent = nil
	if err != nil {
		return err
	}
	return s.stream(out, in)
}

// relay is a transfer of at most a segment, which is then applied to the data of in. The sender copies
// it to shared memory, and a node-mate applies it from there. CMA would copy it too, and pin each page.
func (s *communicator) relay(out, in leg, apply func(into, operands []byte)) error {
	var stage heap.Block
	if s.isLent(out) {
		if stage = stages.take(); stage.Pointer != nil {
			defer stages.giveBack(stage)
			copy(stage.Bytes(), out.data)
		}
	}
	out, rest, err := s.lend(out, in, stage.Offset, func(peer *node.Peer, offset uint64) bool {
		operands := mapStage(peer, offset)
		if operands != nil {
			apply(in.data, operands)
		}
		return operands != nil
	})
	if err != nil {
		return err
	}
	operands := s.borrow(len(rest.data))
	if err := s.stream(out, leg{in.rank, operands}); err != nil {
		return err
	}
	apply(rest.data, operands)
	return nil
}

func (s *communicator) isLent(l leg) bool {
	return len(l.data) > localPiece && s.peer(l.rank).Local()
}

// lend says that out is at place, unless that is zero, and has read fetch in. It returns what is left
// of the legs. Whatever has kept one from being read, its pieces will arrive or name the cause.
func (s *communicator) lend(out, in leg, place uint64, read func(from *node.Peer, place uint64) bool) (_, _ leg, err error) {
	lends, reads := s.isLent(out), s.isLent(in)
	if lends {
		if err := s.sendStep(out.rank, placeStep, s.number(place)); err != nil {
			return out, in, err
		}
	}
	if reads {
		var theirs, outcome uint64
		if err := s.receiveStep(in.rank, placeStep, wire.Bytes(&theirs)); err != nil {
			return out, in, err
		}
		if theirs != 0 && read(s.peer(in.rank), theirs) {
			outcome, in.data = 1, nil
		}
		if err := s.sendStep(in.rank, outcomeStep, s.number(outcome)); err != nil {
			return out, in, err
		}
	}
	if lends {
		var outcome uint64
		if err := s.receiveStep(out.rank, outcomeStep, wire.Bytes(&outcome)); err != nil {
			return out, in, err
		}
		if outcome != 0 {
			out.data = nil
		}
		err = s.sendStep(out.rank, allClearStep, nil)
	}
	if reads && err == nil {
		err = s.receiveStep(in.rank, allClearStep, nil)
	}
	return out, in, err
}

// readByCMA holds adoption's gate, since the buffer may be part of a window,
// and pages that are being swapped may read as zeros.
func (s *communicator) readByCMA(peer *node.Peer, into []byte, address uintptr) error {
	link, err := peer.Connect()
	if err != nil {
		return err
	}
	if link.NoCMA != nil {
		return link.NoCMA
	}
	watch := wait.Watch{Check: func() error {
		if s.ctx != nil && s.ctx.Err() != nil {
			return s.ctx.Err()
		}
		return peer.Err()
	}}
	for at := 0; at < len(into) && err == nil; at += longestRead {
		if err = link.Client.EnterGate(watch); err == nil {
			err = link.CMA.Read(into[at:min(at+longestRead, len(into))], address+uintptr(at))
			link.Client.LeaveGate()
		}
	}
	return err
}

// number returns a message of one number, without allocating.
func (s *communicator) number(value uint64) []byte {
	s.outgoing = value
	return wire.Bytes(&s.outgoing)
}

// stream receives in the order in which a rank that is both partners sends, so that
// the mailbox has nothing to set aside.
func (s *communicator) stream(out, in leg) (err error) {
	sending, receiving := s.cut(out), s.cut(in)
	for i := 0; err == nil && i < max(sending.count, receiving.count); i++ {
		step := firstPiece + 2*i
		if i < sending.count {
			err = s.sendStep(out.rank, step, sending.at(i))
		}
		if err == nil && receiving.needsReceipt(i-1) {
			err = s.sendStep(in.rank, step-1, nil)
		}
		if err == nil && i < receiving.count {
			err = s.receiveStep(in.rank, step, receiving.at(i))
		}
		if err == nil && sending.needsReceipt(i-1) {
			err = s.receiveStep(out.rank, step-1, nil)
		}
	}
	return err
}

// pieces is data in count pieces of size bytes, of which the last may be shorter.
type pieces struct {
	data        []byte
	size, count int
}

func cut(data []byte, size int) pieces { return pieces{data, size, (len(data) + size - 1) / size} }

func (s *communicator) cut(l leg) pieces {
	if len(l.data) <= localPiece || s.peer(l.rank).Local() {
		return cut(l.data, localPiece)
	}
	return cut(l.data, remotePiece)
}

// at returns piece i, which is empty beyond the last.
func (p pieces) at(i int) []byte {
	return p.data[min(i*p.size, len(p.data)):min((i+1)*p.size, len(p.data))]
}

// needsReceipt reports whether a later piece waits for the arrival of piece i.
func (p pieces) needsReceipt(i int) bool { return i >= 0 && i+2 < p.count }
