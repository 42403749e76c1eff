package comm

import (
	"unsafe"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// A transfer moves bytes between two ranks that have agreed on their number.
//
// A node-mate reads long data straight from the sender's buffer, by CMA:
//
//	sender                  receiver
//	the address      --->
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
)

// The steps of a transfer. Piece i is step firstPiece+2i, and its receipt the next.
const (
	addressStep = iota
	outcomeStep
	allClearStep
	firstPiece
)

// A leg is one direction of a transfer. One without data involves no rank.
type leg struct {
	rank int
	data []byte
}

// transfer sends out and receives in, which must not overlap. In one phase,
// at most one leg goes from any rank to any other.
func (s *communicator) transfer(out, in leg) error {
	lends, reads := s.isDirect(out), s.isDirect(in)
	if lends {
		// This puts the buffer on the heap, where unlike a stack it never moves.
		s.lent = out.data
		defer func() { s.lent = nil }()
		address := uintptr(unsafe.Pointer(&out.data[0]))
		if err := s.sendStep(out.rank, addressStep, s.word(uint64(address))); err != nil {
			return err
		}
	}
	if reads {
		done, err := s.read(in)
		if err != nil {
			return err
		}
		if done {
			in.data = nil
		}
	}
	if lends {
		var done bool
		if err := s.receiveStep(out.rank, outcomeStep, wire.Bytes(&done)); err != nil {
			return err
		}
		if err := s.sendStep(out.rank, allClearStep, nil); err != nil {
			return err
		}
		if done {
			out.data = nil
		}
	}
	if reads {
		if err := s.receiveStep(in.rank, allClearStep, nil); err != nil {
			return err
		}
	}
	return s.stream(out, in)
}

func (s *communicator) isDirect(l leg) bool {
	return len(l.data) > localPiece && s.peer(l.rank).Local()
}

// read tries CMA. Whatever is in its way, the pieces will then arrive or name the cause.
func (s *communicator) read(in leg) (done bool, err error) {
	var address uintptr
	if err := s.receiveStep(in.rank, addressStep, wire.Bytes(&address)); err != nil {
		return false, err
	}
	if readByCMA(s.peer(in.rank), in.data, address) != nil {
		return false, s.sendStep(in.rank, outcomeStep, s.word(0))
	}
	return true, s.sendStep(in.rank, outcomeStep, s.word(1))
}

// readByCMA holds adoption's gate, since the buffer may be part of a window,
// and pages that are being swapped may read as zeros.
func readByCMA(peer *node.Peer, into []byte, address uintptr) error {
	link, err := peer.Connect()
	if err != nil {
		return err
	}
	if link.NoCMA != nil {
		return link.NoCMA
	}
	for at := 0; at < len(into) && err == nil; at += longestRead {
		if err = link.Guest.EnterGate(wait.Watch{Check: peer.Err}); err == nil {
			err = link.CMA.Read(into[at:min(at+longestRead, len(into))], address+uintptr(at))
			link.Guest.LeaveGate()
		}
	}
	return err
}

// word returns a message of one word, without allocating.
func (s *communicator) word(value uint64) []byte {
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
