package comm_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

// A pausing context counts the receives of a collective, and runs a function before a later one.
type pausing struct {
	context.Context
	receives int // that are still to come before the pause
	pause    func()
}

// Value hides the inner context, so that each receive calls AfterFunc.
func (*pausing) Value(any) any { return nil }

func (p *pausing) AfterFunc(f func()) func() bool {
	p.receives--
	return context.AfterFunc(p.Context, f)
}

func (p *pausing) Done() <-chan struct{} {
	if p.receives == 0 {
		p.pause()
	}
	return p.Context.Done()
}

// Ranks 0 and 3 of six are no neighbours and have never talked. All that could pass the news on have left.
func TestTheRootOfAGatherHearsOfARankThatGaveUp(t *testing.T) {
	ranks.Run(t, 6, func(t *testing.T, world *comm.Comm) {
		const root, quitter = 0, 3
		const agreeing = 3 // receives, by which the ranks agree on the call
		c, err := world.Dup()
		check(t, err)
		barrier := func() { check(t, world.Allgather(nil, nil)) } // among neighbours alone
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		gather := func(receives int, pause func()) error {
			_, err := comm.Gather(c.WithContext(&pausing{ctx, receives, sync.OnceFunc(pause)}), []int{1}, nil, root)
			return err
		}
		switch world.Rank() {
		case root:
			wantLost(t, gather(agreeing, func() { barrier(); barrier() }), quitter)
		case quitter:
			child.WantError(t, gather(agreeing-1, func() { barrier(); cancel() }), context.Canceled, "")
			barrier()
		default:
			check(t, gather(0, func() {}))
			check(t, c.Free())
			barrier()
			barrier()
		}
		barrier()
	}, ranks.Timeout(time.Minute))
}
