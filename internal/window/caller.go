package window

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wait"
)

// A Caller is a Window with the context that ends a Go program's blocking calls. Its
// methods hide those of Window that may block, and look at the context only before they do.
//
// A wait on shared memory watches the context itself. Whatever waits for a peer's agent runs
// on a goroutine that is left behind, since a connection cannot be given up in mid-frame.
type Caller struct {
	*Window
	ctx     context.Context // nil if it cannot end
	stripes *wait.Watch     // of waits for a stripe
}

// graceTime is how long work may outlast its context, so that a peer which answers
// as usual does not cost the window.
const graceTime = 100 * time.Millisecond

// With returns a Caller whose calls end with ctx.
func (w *Window) With(ctx context.Context) Caller {
	if ctx.Done() == nil {
		return Caller{Window: w, stripes: &w.Watch}
	}
	var ended time.Time
	var once sync.Once
	return Caller{w, ctx, &wait.Watch{Jobs: w.Watch.Jobs, Check: func() error {
		if err := w.Watch.Check(); err != nil || ctx.Err() == nil {
			return err
		}
		if once.Do(func() { ended = time.Now() }); time.Since(ended) < graceTime {
			return nil
		}
		return context.Cause(ctx)
	}}}
}

func (c *Caller) context() context.Context {
	if c.ctx == nil {
		return context.Background()
	}
	return c.ctx
}

// cause is nil until the context has ended.
func (c *Caller) cause() error {
	if c.ctx == nil {
		return nil
	}
	return context.Cause(c.ctx)
}

// cancelled reports whether err is the end of the context.
func (c *Caller) cancelled(err error) bool {
	return err != nil && c.ctx != nil && errors.Is(err, context.Cause(c.ctx))
}

// breakIfCancelled passes on the error of a call that cannot be taken back.
func (c *Caller) breakIfCancelled(err error) error {
	if c.cancelled(err) {
		c.fail(fmt.Errorf("it gave up a call on the window: %w", err))
	}
	return err
}

// receive waits for done to be closed, unless the context ends or Free begins.
func (c *Caller) receive(done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-c.ending:
		return c.errFreed()
	case <-c.context().Done():
		return c.cause()
	}
}

// leavable runs work, which goes on if the context ends first. It needs a context.
func (c *Caller) leavable(work func() error) (finished bool, err error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return true, err
	case <-c.ctx.Done():
	}
	select {
	case err := <-done:
		return true, err
	case <-time.After(graceTime):
		return false, c.cause()
	}
}

// pinned makes Free wait for work, which the caller must then run.
func (w *Window) pinned(work func() error) func() error {
	w.pins.Add(1)
	return func() error {
		defer w.unpin()
		return work()
	}
}

// orBreak is leavable for work whose outcome the program must know.
func (c *Caller) orBreak(work func() error) error {
	_, err := c.leavable(c.pinned(work))
	return c.breakIfCancelled(err)
}

// fetch is leavable for work that has a result.
func fetch[T any](c *Caller, work func() (T, error)) (result T, err error) {
	own := new(T)
	finished, err := c.leavable(c.pinned(func() (err error) {
		*own, err = work()
		return err
	}))
	if finished {
		result = *own
	}
	return result, err
}

func (c *Caller) connect(t *Target) (err error) {
	if c.ctx == nil || t.Connected() {
		_, err = t.Connect()
	} else {
		_, err = fetch(c, t.Connect)
	}
	return err
}

// Do hides Window.Do.
func (c *Caller) Do(o *Operation) (Request, error) {
	w := c.Window
	if c.ctx == nil {
		return w.Do(o)
	}
	own := *o
	request, err := fetch(c, func() (Request, error) { return w.Do(&own) })
	return request, c.breakIfCancelled(err)
}

// Single hides Window.Single.
func (c *Caller) Single(a transfer.Action, operand, expect, old unsafe.Pointer, rank, disp, skip int) error {
	w, kind := c.Window, layout.Of(a.Kind)
	if c.ctx == nil || kind == nil {
		return w.Single(a, operand, expect, old, rank, disp, skip)
	}
	// The values are on the caller's stack, which the operation may outlive.
	var values [3][largestElement]byte
	_, size := kind.TrueBounds()
	if a.Mode == transfer.Compare {
		copy(values[1][:], unsafe.Slice((*byte)(expect), size))
	}
	if a.Mode == transfer.Compare || a.Op != element.NoOp {
		copy(values[0][:], unsafe.Slice((*byte)(operand), size))
	}
	err := c.orBreak(func() error {
		return w.Single(a, unsafe.Pointer(&values[0]), unsafe.Pointer(&values[1]), unsafe.Pointer(&values[2]), rank, disp, skip)
	})
	if err == nil && a.Mode != transfer.Accumulate && rank != ProcNull {
		copy(unsafe.Slice((*byte)(old), size), values[2][:])
	}
	return err
}

// SharedQuery hides Window.SharedQuery.
func (c *Caller) SharedQuery(rank int) (Share, error) {
	w := c.Window
	if c.ctx == nil {
		return w.SharedQuery(rank)
	}
	return fetch(c, func() (Share, error) { return w.SharedQuery(rank) })
}

// SharedQueryAt hides Window.SharedQueryAt.
func (c *Caller) SharedQueryAt(rank int, address uint64) (Share, error) {
	w := c.Window
	if c.ctx == nil {
		return w.SharedQueryAt(rank, address)
	}
	return fetch(c, func() (Share, error) { return w.SharedQueryAt(rank, address) })
}

// Route hides Window.Route, which may have to connect.
func (c *Caller) Route(rank int, address uint64) (settings.Route, string, error) {
	if t, _ := c.target(rank); t != nil && c.ctx != nil {
		if err := c.connect(t); c.cancelled(err) {
			return 0, "", err
		}
	}
	return c.Window.Route(rank, address)
}

// Attach hides Window.Attach. An adoption waits for the operations of peers.
func (c *Caller) Attach(base unsafe.Pointer, size int) error {
	w := c.Window
	if c.ctx == nil {
		return w.Attach(base, size)
	}
	return c.orBreak(func() error { return w.Attach(base, size) })
}

// DetachSized hides Window.DetachSized. The end of an adoption waits likewise.
func (c *Caller) DetachSized(base unsafe.Pointer, size int) error {
	w := c.Window
	if c.ctx == nil {
		return w.DetachSized(base, size)
	}
	return c.orBreak(func() error { return w.DetachSized(base, size) })
}

// Free hides Window.Free. A cancelled one goes on as after a loss.
func (c *Caller) Free() error {
	if c.ctx == nil {
		return c.Window.Free()
	}
	_, err := c.leavable(c.Window.Free)
	<-c.ending // it has at least begun
	return c.breakIfCancelled(err)
}
