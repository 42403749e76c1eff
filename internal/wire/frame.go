// Package wire carries framed requests over a Unix or TCP stream.
//
// A connection has a client end, which posts requests and starts calls, and a
// server end, which takes them in order. Requests are coalesced until Push, a
// full buffer or a wait for a reply. Memory is bounded: a writer blocks while the
// socket is full or MaxCalls replies are outstanding, and the client always
// drains replies, so the two ends cannot block each other.
package wire

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net"
	"unsafe"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

// Limits of the protocol.
const (
	MaxPayload = 4<<20 + 64 // bytes in one frame: 4 MiB of data, and where it goes
	MaxCalls   = 1024       // unanswered calls on one connection

	bufferSize = 32 << 10
)

// Kind says what a request asks of its object.
type Kind uint8

// The kinds of request. The packages that serve them define the header's other fields.
const (
	Message   Kind = iota + 1 // mailbox: a piece of a message
	Mailbox                   // mailbox: set up a shared-memory ring, or close a channel
	Transfer                  // serve: put, get or accumulate
	Verify                    // serve: are these runs attached?
	Flush                     // serve: answer once all earlier requests are done
	Adopt                     // serve: make a region mappable
	Lock                      // serve: take the epoch lock
	Unlock                    // serve: give it back
	Signal                    // serve: raise a counter
	Lost                      // loss: a window or communicator has lost a member
	Leave                     // serve: answer once this rank is freeing the window
	DropPages                 // node: take these pages of a segment out of the page table
	Poll                      // serve: look at the queue in the arena
	Abort                     // comm: end this process
	Stalled                   // stall: do you wait for me in a collective?
	Kinds
)

// The IDs of the objects of which a process has one. Windows have random ones.
const (
	MailboxObject uint64 = iota + 1
	LossObject
	StallObject
	QueueObject
	JobObject
)

// Header starts every frame.
type Header struct {
	Kind   Kind
	Flags  [3]uint8
	length uint32 // of the payload
	call   uint64 // zero if no reply is wanted
	Object uint64 // the ID of what serves the request
	Args   [3]uint64
}

// A reply has Kind zero, and these Flags.
const replyFailed, replyCode = 0, 1

// Bytes returns the memory of *value, which must hold no pointers, as its wire
// form. Both architectures are little-endian and lay such structs out alike.
func Bytes[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// SliceBytes is Bytes for a slice.
func SliceBytes[T any](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

func readHeader(r *bufio.Reader, h *Header) error {
	if _, err := io.ReadFull(r, Bytes(h)); err != nil {
		return err
	}
	if h.length > MaxPayload {
		return rmaerr.New(rmaerr.ErrProtocol, "a frame of %d bytes exceeds the limit of %d", h.length, MaxPayload)
	}
	return nil
}

// frameWriter coalesces small frames and sends large payloads from where they lie.
type frameWriter struct {
	conn     io.Writer
	buffered []byte
	failure  error // the first
}

// cause returns why the connection ended, given the error of a read. The kernel reports
// a timeout or a reset to one call alone. If that was a write, a read finds only the end.
func (w *frameWriter) cause(read error) error {
	if w.failure != nil && !errors.Is(w.failure, net.ErrClosed) && ended(read) {
		return w.failure
	}
	return read
}

func ended(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed)
}

func (w *frameWriter) sent(err error) error {
	w.buffered, w.failure = w.buffered[:0], cmp.Or(w.failure, err)
	return err
}

// holds reports whether a frame with this payload would stay in the buffer.
func (w *frameWriter) holds(length int) bool {
	return len(w.buffered)+int(unsafe.Sizeof(Header{}))+length < bufferSize
}

func (w *frameWriter) write(h Header, prefix, data []byte) error {
	h.length = uint32(len(prefix) + len(data))
	held := w.holds(int(h.length))
	if w.buffered = append(append(w.buffered, Bytes(&h)...), prefix...); held {
		w.buffered = append(w.buffered, data...)
		return nil
	}
	return w.sent(Send(w.conn, w.buffered, data))
}

func (w *frameWriter) push() error {
	if len(w.buffered) == 0 {
		return nil
	}
	return w.sent(Send(w.conn, w.buffered))
}
