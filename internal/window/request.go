package window

import (
	"context"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/wire"
)

// Request is the local completion of an operation. The zero Request is complete.
type Request struct {
	target *Target
	call   *wire.Call // nil if there is no result to wait for
}

// Test reports whether the result has arrived, and if so with what error.
func (r Request) Test() (bool, error) {
	if r.call == nil {
		arch.FenceLoads() // a mapped get is plain loads
		return true, nil
	}
	r.push()
	select {
	case <-r.call.Done():
		return true, r.call.Err
	default:
		return false, nil
	}
}

// Wait returns once the result has arrived, or ctx has ended.
func (r Request) Wait(ctx context.Context) error {
	if ctx.Done() == nil {
		return r.await()
	}
	if r.call == nil {
		return r.await()
	}
	select {
	case <-r.call.Done():
		return r.call.Err
	default:
		go r.push() // the socket may be full
	}
	select {
	case <-r.call.Done():
		return r.call.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (r Request) await() error {
	if r.call == nil {
		arch.FenceLoads()
		return nil
	}
	return r.target.Await(r.call)
}

// A failure to push fails the call too.
func (r Request) push() { _ = r.target.Agent().Push() }
