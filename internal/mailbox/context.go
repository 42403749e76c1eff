package mailbox

import (
	"cmp"
	"context"
	"slices"
)

// These are the blocking calls with a context, which may be nil. Once one has returned
// the context's cause, its channel is of no more use.

// SendContext is Send. The message may still arrive after ctx has ended.
func (o *Outbox) SendContext(ctx context.Context, l *Link, tag Tag, note Note, data []byte) error {
	if ctx == nil {
		return o.Send(l, tag, note, data)
	}
	if l.sendByRing(&envelope{key{tag, 0}, len(data), note}, data) {
		return nil
	}
	// The background keeps out of the ring, which may be unmapped once the caller has gone.
	own, copied := new(Outbox), slices.Clone(data)
	err := inBackground(ctx, func() error { return own.sendToAgent(l, envelope{key{tag, 0}, len(copied), note}, copied) })
	if err == nil {
		o.receipts = append(o.receipts, own.receipts...)
	}
	return err
}

// SettleContext is Settle.
func (o *Outbox) SettleContext(ctx context.Context) error {
	for i := 0; ctx != nil && i < len(o.receipts); i++ {
		select {
		case <-o.receipts[i].Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	o.Settle()
	return nil
}

// ReceiveContext is Receive. It does not touch into after it has returned.
func (l *Link) ReceiveContext(ctx context.Context, tag Tag, into []byte, limit Limit) (Note, error) {
	if ctx == nil {
		return l.Receive(tag, into, limit)
	}
	if !l.hasOffered() {
		// If the offer fails, Receive repeats it, and knows what that means.
		if _ = inBackground(ctx, l.offer); ctx.Err() != nil {
			return Note{}, context.Cause(ctx)
		}
	}
	woken := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		l.wake()
		close(woken)
	})
	note, err := l.Receive(tag, into, contextLimit{ctx, limit})
	if !stop() {
		<-woken // or it could outlast the ring
		return Note{}, context.Cause(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return Note{}, context.Cause(ctx)
	}
	return note, err
}

// contextLimit is a Limit that the end of a context reaches too.
type contextLimit struct {
	ctx   context.Context
	other Limit
}

func (c contextLimit) Err() error { return cmp.Or(c.ctx.Err(), c.other.Err()) }

func (l *Link) hasOffered() bool {
	if !l.offering.TryLock() {
		return false
	}
	defer l.offering.Unlock()
	return l.offered
}

// inBackground is for work that waits for a peer's agent, which may be stopped. It goes on if ctx ends.
func inBackground(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
