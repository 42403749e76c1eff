package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
)

var must = child.Must

func socketPair(t testing.TB) (ends [2]net.Conn) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(t, err)
	for i, fd := range pair {
		file := os.NewFile(uintptr(fd), "end")
		ends[i], err = net.FileConn(file)
		must(t, errors.Join(err, file.Close()))
		t.Cleanup(func() { ends[i].Close() })
	}
	return ends
}

// tap counts and records the writes to a connection.
type tap struct {
	net.Conn
	writes atomic.Int64
	record io.Writer
}

func (c *tap) Write(p []byte) (int, error) {
	c.writes.Add(1)
	if c.record != nil {
		_, _ = c.record.Write(p)
	}
	return c.Conn.Write(p)
}

func asItIs(err error) error { return err }

// connect returns a client of handle, and the client's and the server's end.
func connect(t testing.TB, handle func(*Request) error) (*Client, *tap, *tap) {
	ends := socketPair(t)
	near, far := &tap{Conn: ends[0]}, &tap{Conn: ends[1]}
	go func() {
		_ = Serve(far, handle)
		far.Close()
	}()
	return NewClient(near, asItIs), near, far
}

func echo(request *Request) error {
	payload := make([]byte, request.Len())
	if err := request.Read(payload); err != nil {
		return err
	}
	request.Reply().Data(request.Args, payload)
	return nil
}

func TestConcurrentCallsGetTheirOwnReplies(t *testing.T) {
	client, _, _ := connect(t, echo)
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for _, size := range []int{0, 1, bufferSize - 49, bufferSize - 48, bufferSize, MaxPayload} {
				data, args := bytes.Repeat([]byte{byte(caller + 1)}, size), [3]uint64{uint64(caller), uint64(size), 3}
				var sunk []byte
				direct := &Call{Into: make([]byte, size)}
				staged := &Call{Size: size, Sink: func(p []byte) { sunk = bytes.Clone(p) }}
				err := errors.Join(
					client.Start(staged, Header{Args: args}, data[:size/3], data[size/3:]),
					client.Do(direct, Header{Args: args}, data), client.Wait(staged))
				if err != nil || direct.Args != args || !bytes.Equal(direct.Into, data) || !bytes.Equal(sunk, data) {
					t.Errorf("caller %d with %d bytes: %v, arguments %v, or other data", caller, size, err, direct.Args)
				}
			}
		})
	}
	callers.Wait()
}

func TestSmallRequestsAndRepliesAreCoalesced(t *testing.T) {
	var served []uint64
	client, near, far := connect(t, func(request *Request) error {
		served = append(served, request.Object)
		return echo(request)
	})
	const pairs = 100
	var last *Call
	for i := range uint64(pairs) {
		last = new(Call)
		must(t, client.Post(Header{Object: 2 * i}, nil, make([]byte, 8)))
		must(t, client.Start(last, Header{Object: 2*i + 1}, nil, nil))
	}
	must(t, client.Wait(last))
	if near.writes.Load() != 1 || far.writes.Load() != 1 || len(served) != 2*pairs {
		t.Errorf("%d requests took %d writes, and their replies %d", len(served), near.writes.Load(), far.writes.Load())
	}
	for i, object := range served {
		if object != uint64(i) {
			t.Fatalf("request %d was served in place %d", object, i)
		}
	}
}

// stalls returns the value at which count stops rising.
func stalls(count *atomic.Int64) (last int64) {
	for last == 0 || count.Load() != last {
		last = count.Load()
		time.Sleep(50 * time.Millisecond)
	}
	return last
}

func TestASlowServerHoldsBackItsClient(t *testing.T) {
	const requests, size = 20 * MaxCalls, 1 << 10
	for name, c := range map[string]struct {
		send  func(*Client) error
		stall func(*Request, <-chan struct{})
		limit int64
	}{
		"that_does_not_read": {
			func(c *Client) error { return c.Post(Header{}, nil, make([]byte, size)) },
			func(_ *Request, resume <-chan struct{}) { <-resume },
			requests / 2, // far more than a socket holds
		},
		"that_does_not_answer": {
			func(c *Client) error { return c.Start(new(Call), Header{}, nil, nil) },
			func(r *Request, resume <-chan struct{}) { r.Reply().Later(func() error { <-resume; return nil }) },
			MaxCalls,
		},
	} {
		t.Run(name, func(t *testing.T) {
			resume, finished := make(chan struct{}), make(chan error)
			client, _, _ := connect(t, func(r *Request) error { c.stall(r, resume); return nil })
			var sent atomic.Int64
			go func() {
				var err error
				for ; err == nil && sent.Load() < requests; sent.Add(1) {
					err = c.send(client)
				}
				finished <- err
			}()
			if ahead := stalls(&sent); ahead > c.limit {
				t.Errorf("the client ran %d requests ahead", ahead)
			}
			close(resume)
			must(t, <-finished)
		})
	}
}

func TestFullSocketsInBothDirectionsDoNotDeadlock(t *testing.T) {
	client, _, _ := connect(t, echo)
	data := make([]byte, MaxPayload)
	var last *Call
	for range 32 {
		last = &Call{Size: len(data), Sink: func([]byte) {}}
		must(t, client.Start(last, Header{}, nil, data))
	}
	must(t, client.Wait(last))
}

func TestADeferredReplyLetsOthersPass(t *testing.T) {
	resume := make(chan struct{})
	client, _, _ := connect(t, func(request *Request) error {
		if request.Kind == Lock {
			request.Reply().Later(func() error { <-resume; return rmaerr.New(rmaerr.ErrEpoch, "%s", strings.Repeat("late ", 2000)) })
			return nil
		}
		return echo(request)
	})
	var deferred Call
	must(t, client.Start(&deferred, Header{Kind: Lock}, nil, []byte("never read")))
	must(t, client.Do(new(Call), Header{}, nil))
	close(resume)
	child.WantError(t, client.Wait(&deferred), rmaerr.ErrEpoch, "late late")
	if length := len(deferred.Err.Error()); length != maxErrorText {
		t.Errorf("the error has %d bytes", length)
	}
}

func TestTheEndOfAConnectionFailsEveryRequest(t *testing.T) {
	ends, explained := socketPair(t), errors.New("explained")
	client := NewClient(ends[0], func(error) error { return explained })
	calls := make([]Call, MaxCalls)
	for i := range calls {
		must(t, client.Start(&calls[i], Header{}, nil, nil))
	}
	blocked := make(chan error)
	go func() { blocked <- client.Do(new(Call), Header{}, nil) }()
	ends[1].Close()
	for i, err := range []error{<-blocked, client.Wait(&calls[0]), client.Wait(&calls[MaxCalls-1]), client.Send(Header{}, nil)} {
		if !errors.Is(err, explained) {
			t.Errorf("request %d: %v", i, err)
		}
	}
}

// timedOut is a connection whose first write takes the kernel's one report of a timeout.
type timedOut struct{ net.Conn }

func (c timedOut) Write([]byte) (int, error) {
	return 0, errors.Join(c.Conn.(*net.UnixConn).CloseRead(), syscall.ETIMEDOUT)
}

func TestAWritesErrorExplainsTheEndThatAReadFinds(t *testing.T) {
	client := NewClient(timedOut{socketPair(t)[0]}, asItIs)
	if err := client.Do(new(Call), Header{}, nil); !errors.Is(err, syscall.ETIMEDOUT) {
		t.Errorf("the client got %v", err)
	}
	ends := socketPair(t)
	client = NewClient(ends[0], asItIs)
	must(t, errors.Join(client.Start(new(Call), Header{}, nil, nil), client.Push()))
	if err := Serve(timedOut{ends[1]}, echo); !errors.Is(err, syscall.ETIMEDOUT) {
		t.Errorf("the server got %v", err)
	}
}

// With an endless rest, only the calls themselves can get their replies read.
func TestNoReplyWaitsForTheRestingReader(t *testing.T) {
	child.Run(t, func() {
		restTime = time.Hour
		time.AfterFunc(30*time.Second, func() { panic("a reply is unread") })
		client, _, far := connect(t, echo)
		rest := func() {
			for len(client.idle) == 0 {
				must(t, client.Do(new(Call), Header{}, nil))
				time.Sleep(time.Millisecond)
			}
			must(t, client.Do(new(Call), Header{}, nil))
		}
		large := make([]byte, 1<<20)
		for _, send := range []func(*Call) error{
			func(c *Call) error { return errors.Join(client.Start(c, Header{}, nil, nil), client.Push()) },
			func(c *Call) error { c.Into = make([]byte, len(large)); return client.Start(c, Header{}, nil, large) },
			func(c *Call) error { // behind a call that has a waiter
				var first Call
				return errors.Join(client.Start(&first, Header{}, nil, nil), client.Start(c, Header{}, nil, nil), client.Wait(&first))
			},
		} {
			rest()
			var call Call
			must(t, send(&call))
			<-call.Done()
			must(t, call.Err)
		}
		rest()
		far.Close()
		if client.Do(new(Call), Header{}, nil) == nil {
			t.Error("a closed connection answered")
		}
	})
}

func TestAnIdleClientSeesItsConnectionEnd(t *testing.T) {
	client, _, far := connect(t, echo)
	for range 100 {
		must(t, client.Do(new(Call), Header{}, nil))
	}
	far.Close()
	select {
	case <-client.dead:
	case <-time.After(time.Minute):
		t.Fatal("the end went unnoticed")
	}
}
