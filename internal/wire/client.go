package wire

import (
	"bufio"
	"io"
	"sync"
	"sync/atomic"
)

const maxErrorText = 4096

// Client is the requesting end of a connection. It is safe for concurrent use.
type Client struct {
	conn io.ReadWriteCloser
	room chan struct{} // one token for each unanswered call
	dead chan struct{} // closed once err is set
	err  error

	idle   chan *replyReader // holds the reader while nobody uses it
	needed chan struct{}     // ends the background reader's rest

	writing sync.Mutex
	writer  frameWriter

	mu      sync.Mutex
	pending map[uint64]*Call
	calls   uint64
}

// Call is a request that awaits its reply.
type Call struct {
	Into []byte       // receives the reply's payload, which must be exactly this long, or
	Sink func([]byte) // is handed a payload of Size bytes, in the order of the calls
	Size int

	Args [3]uint64 // of the reply
	Err  error

	done    chan struct{}
	awaited atomic.Bool
}

// Done is closed when the reply has arrived or the connection has failed.
func (c *Call) Done() <-chan struct{} { return c.done }

// NewClient starts reading replies from conn. When the connection ends, explain
// is called once with the cause, and its result is the error of every request.
func NewClient(conn io.ReadWriteCloser, explain func(error) error) *Client {
	c := &Client{
		conn: conn, writer: frameWriter{conn: conn},
		room: make(chan struct{}, MaxCalls), dead: make(chan struct{}), pending: map[uint64]*Call{},
		idle: make(chan *replyReader, 1), needed: make(chan struct{}, 1),
	}
	go func() {
		cause := c.readInBackground(&replyReader{Reader: bufio.NewReaderSize(conn, bufferSize/8)})
		conn.Close()
		c.writing.Lock()
		cause = c.writer.cause(cause)
		c.writing.Unlock()
		c.abandon(explain(cause))
	}()
	return c
}

// Post queues a request that has no reply. Its payload, prefix then data, may be reused on return.
func (c *Client) Post(h Header, prefix, data []byte) error {
	c.writing.Lock()
	if !c.writer.holds(len(prefix) + len(data)) {
		c.expectReplies()
	}
	err := c.writer.write(h, prefix, data)
	c.writing.Unlock()
	return c.settle(err)
}

// Push sends what is queued.
func (c *Client) Push() error {
	c.expectReplies()
	return c.push()
}

func (c *Client) push() error {
	c.writing.Lock()
	err := c.writer.push()
	c.writing.Unlock()
	return c.settle(err)
}

// Send is Post and Push.
func (c *Client) Send(h Header, data []byte) error {
	if err := c.Post(h, nil, data); err != nil {
		return err
	}
	return c.Push()
}

// Start queues a request whose reply completes call.
func (c *Client) Start(call *Call, h Header, prefix, data []byte) error {
	if err := c.reserve(); err != nil {
		return err
	}
	call.done = make(chan struct{})
	c.mu.Lock()
	if c.pending == nil {
		c.mu.Unlock()
		return c.err
	}
	c.calls++
	h.call = c.calls
	c.pending[h.call] = call
	c.mu.Unlock()
	return c.Post(h, prefix, data)
}

// Wait pushes, and returns the outcome of a started call.
func (c *Client) Wait(call *Call) error {
	call.awaited.Store(true)
	_ = c.push() // a failure fails the call too
	select {
	case <-call.done:
	case r := <-c.idle:
		c.readUntil(call, r)
	}
	c.expectReplies()
	<-call.done
	return call.Err
}

// Do is Start and Wait.
func (c *Client) Do(call *Call, h Header, data []byte) error {
	if err := c.Start(call, h, nil, data); err != nil {
		return err
	}
	return c.Wait(call)
}

func (c *Client) reserve() error {
	select {
	case c.room <- struct{}{}:
		return nil
	default:
	}
	if err := c.Push(); err != nil {
		return err
	}
	select {
	case c.room <- struct{}{}:
		return nil
	case <-c.dead:
		return c.err
	}
}

// settle turns a write's outcome into the connection's one error.
func (c *Client) settle(err error) error {
	if err != nil {
		c.conn.Close()
		c.rouse()
		<-c.dead
	}
	select {
	case <-c.dead:
		return c.err
	default:
		return nil
	}
}

func (c *Client) abandon(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
	for _, call := range c.pending {
		call.Err = err
		close(call.done)
	}
	c.pending = nil
	close(c.dead)
}
