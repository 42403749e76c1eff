package wire

import (
	"bufio"
	"io"
	"sync"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

// Request is a frame being served. It is valid until its handler returns.
type Request struct {
	Header
	payload io.LimitedReader
	server  *server
}

// Reply answers one call, from any goroutine. It does nothing for a posted request.
type Reply struct {
	server *server
	call   uint64
}

type server struct {
	mu     sync.Mutex
	writer frameWriter
}

// Serve hands the requests of conn to handle, in order, until the connection ends
// or handle returns an error. A handler answers with Request.Reply; replies are
// coalesced for as long as more requests are at hand.
func Serve(conn io.ReadWriter, handle func(*Request) error) error {
	s := &server{writer: frameWriter{conn: conn}}
	err := s.serve(conn, handle)
	if !ended(err) {
		return err // a deferred reply may be stuck in a write, holding the lock
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer.cause(err)
}

func (s *server) serve(conn io.Reader, handle func(*Request) error) error {
	r := bufio.NewReaderSize(pushingReader{conn, s}, bufferSize/2)
	request := &Request{server: s}
	for {
		if err := readHeader(r, &request.Header); err != nil {
			return err
		}
		request.payload = io.LimitedReader{R: r, N: int64(request.length)}
		if err := handle(request); err != nil {
			return err
		}
		if _, err := r.Discard(request.Len()); err != nil {
			return err
		}
	}
}

// pushingReader sends queued replies before a read that may block.
type pushingReader struct {
	conn   io.Reader
	server *server
}

func (r pushingReader) Read(p []byte) (int, error) {
	r.server.push()
	return r.conn.Read(p)
}

// A failed write needs no report: the next read of the connection fails too.
func (s *server) push() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.writer.push()
}

// Len returns the number of payload bytes not yet read.
func (r *Request) Len() int { return int(r.payload.N) }

// Read fills p from the payload.
func (r *Request) Read(p []byte) error {
	if len(p) > r.Len() {
		return rmaerr.New(rmaerr.ErrProtocol, "a request of kind %d has %d bytes left, and %d are needed", r.Kind, r.Len(), len(p))
	}
	_, err := io.ReadFull(&r.payload, p)
	return err
}

// ErrUnknown returns the error for a request of a kind that its object does not serve.
func (r *Request) ErrUnknown() error {
	return rmaerr.New(rmaerr.ErrProtocol, "unknown request of kind %d", r.Kind)
}

// Reply returns the means to answer, which outlives the request.
func (r *Request) Reply() Reply { return Reply{r.server, r.call} }

// Wanted reports whether the client waits for an answer.
func (r Reply) Wanted() bool { return r.call != 0 }

// Data answers with success.
func (r Reply) Data(args [3]uint64, payload []byte) { r.write(Header{Args: args}, payload) }

// Status answers with err, or with an empty success.
func (r Reply) Status(err error) {
	if err == nil {
		r.write(Header{}, nil)
		return
	}
	var h Header
	h.Flags[replyFailed], h.Flags[replyCode] = 1, rmaerr.Code(err)
	text := err.Error()
	r.write(h, []byte(text[:min(len(text), maxErrorText)]))
}

// Later runs work in its own goroutine and answers with its result, so that a
// request which must wait does not hold up the connection.
func (r Reply) Later(work func() error) {
	go func() {
		r.Status(work())
		r.server.push()
	}()
}

func (r Reply) write(h Header, payload []byte) {
	if !r.Wanted() {
		return
	}
	h.call = r.call
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	_ = r.server.writer.write(h, nil, payload) // as in push
}
