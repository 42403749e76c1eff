package wire

import (
	"bufio"
	"io"
	"time"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

// Who reads a client's replies.
//
// A goroutine in the background does, and so sees the connection end. But passing a
// reply from it to a waiter wakes a thread, which adds a third to a round trip. So
// once the only call in flight has had a waiter, it rests, and waiters read for
// themselves. Sending a call that nobody waits for yet ends the rest, and so does restTime.

var restTime = 20 * time.Millisecond

// replyReader is the reading half of a connection. One goroutine has it at a time.
type replyReader struct {
	*bufio.Reader
	header  Header
	scratch []byte
	err     error
}

func (c *Client) readInBackground(r *replyReader) error {
	for r.err == nil {
		var call *Call
		if call, r.err = c.readReply(r); r.err != nil || !call.awaited.Load() {
			continue
		}
		select {
		case <-c.needed: // stale, unless the check below finds a call
		default:
		}
		if len(c.room) > 0 {
			continue
		}
		c.idle <- r
		select {
		case <-c.needed:
		case <-time.After(restTime):
		}
		r = <-c.idle
	}
	return r.err
}

// readUntil leaves a failure to the background, as the caller may hold locks.
func (c *Client) readUntil(call *Call, r *replyReader) {
	for r.err == nil && !call.finished() {
		_, r.err = c.readReply(r)
	}
	if r.err != nil {
		c.rouse()
	}
	c.idle <- r
}

func (c *Call) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *Client) expectReplies() {
	if len(c.room) > 0 {
		c.rouse()
	}
}

func (c *Client) rouse() {
	select {
	case c.needed <- struct{}{}:
	default:
	}
}

func (c *Client) readReply(r *replyReader) (*Call, error) {
	if err := readHeader(r.Reader, &r.header); err != nil {
		return nil, err
	}
	c.mu.Lock()
	call := c.pending[r.header.call]
	c.mu.Unlock()
	if call == nil {
		return nil, rmaerr.New(rmaerr.ErrProtocol, "reply to unknown call %d", r.header.call)
	}
	if err := call.receive(r); err != nil {
		return nil, err
	}
	c.mu.Lock()
	delete(c.pending, r.header.call)
	c.mu.Unlock()
	<-c.room
	close(call.done)
	return call, nil
}

func (c *Call) receive(r *replyReader) error {
	h := &r.header
	length, failed := int(h.length), h.Flags[replyFailed] != 0
	if want := max(len(c.Into), c.Size); !failed && length != want {
		return rmaerr.New(rmaerr.ErrProtocol, "a reply has %d bytes instead of %d", length, want)
	}
	payload := c.Into
	if failed || c.Sink != nil {
		if cap(r.scratch) < length {
			r.scratch = make([]byte, length)
		}
		payload = r.scratch[:length]
	}
	if _, err := io.ReadFull(r, payload); err != nil {
		return err
	}
	c.Args = h.Args
	if failed {
		c.Err = rmaerr.Decode(h.Flags[replyCode], string(payload))
	} else if c.Sink != nil {
		c.Sink(payload)
	}
	return nil
}
