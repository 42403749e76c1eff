package comm

import (
	"context"
	"errors"
	"fmt"
)

// WithContext returns another handle on the communicator, whose collectives end when
// ctx does. So does the making of a window from it. Other handles are not affected,
// and the communicators and windows that it makes do not inherit ctx.
//
// A collective that ctx ends, or that begins after ctx has ended, returns the
// context's cause and breaks the communicator: every later one fails, and on the other
// ranks so does any that depends on this one, with a [*PeerError] that names it.
// Buffers for results then hold unspecified values. To go on after a cancellation, use a [Comm.Dup].
func (c *Comm) WithContext(ctx context.Context) *Comm {
	if ctx == nil {
		panic("comm: nil Context")
	}
	if c == nil {
		return nil
	}
	if ctx.Done() == nil {
		ctx = nil
	}
	return &Comm{state: c.state, ctx: ctx}
}

// runUntil is run with a context.
func (s *communicator) runUntil(ctx context.Context, steps func(*communicator) error) error {
	s.ctx = ctx
	defer func() { s.ctx = nil }()
	return s.run(func(s *communicator) error {
		if s.broken = context.Cause(ctx); s.broken == nil {
			if err := steps(s); s.broken == nil || !errors.Is(s.broken, context.Cause(ctx)) {
				return err
			}
		}
		s.broken = fmt.Errorf("a collective was given up: %w", s.broken)
		return context.Cause(ctx)
	})
}

// InitContext is [Init], but returns the cause of ctx if that ends first. The process
// then goes on joining the job, and either function may be called again.
func InitContext(ctx context.Context) (*Comm, error) {
	joined := make(chan struct{})
	go func() {
		_, _ = Init() // it keeps its result
		close(joined)
	}()
	select {
	case <-joined:
		return Init()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
