package window

import (
	"errors"
	"sync"

	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// How a rank asks for a target's lock, and takes the request back.
//
// A ticket that is given up leaves the queue at once if it is the last. Otherwise a
// goroutine passes it on, here or in the agent of a target on another node. The rank's
// next request of that lock waits for this, as it would in the queue, so that retries
// cannot pile up more tickets than the lock counts.

var errBusy = errors.New("the lock is busy")

type tickets struct {
	withdrawals sync.Map // by *Target, a channel that is closed once the request has left its queue
}

// mapped reports whether the target's control block is in this process.
func (t *Target) mapped() bool { return t.Connected() && t.Control != nil }

// acquire takes a target's lock. After an error it holds nothing.
func (c *Caller) acquire(t *Target, access uint32, how syncblock.Manner) error {
	if err := firstError(c.interruption(), c.cause()); err != nil || access&Unchecked != 0 {
		return err
	}
	if err := c.connect(t); err != nil {
		return err
	}
	if t.Control == nil {
		return c.unlessEnded(c.acquireRemotely(t, weight(access), how))
	}
	lock, weight := &t.Control.Lock, weight(access)
	ticket, granted := lock.Try(weight)
	if !granted {
		if how == syncblock.Trying {
			return errBusy
		}
		if err := c.awaitWithdrawal(t); err != nil {
			return err
		}
		ticket = lock.Request(weight)
		if err := c.awaitTicket(t, weight, ticket); err != nil {
			return err
		}
	}
	t.Ticket = ticket
	return nil
}

// awaitTicket waits for a turn at a mapped lock, or gives the ticket up.
func (c *Caller) awaitTicket(t *Target, weight syncblock.Weight, ticket uint32) error {
	w, lock := c.Window, &t.Control.Lock
	err := lock.Await(c.context(), weight, ticket, wait.Watch{Check: w.interruption, Jobs: w.Watch.Jobs})
	if err != nil && !lock.Retract(weight, ticket) {
		w.leaveQueue(t, func() { _ = lock.PassOn(weight, ticket, w.inBackground()) }) // a loss fails all in the queue
	}
	return err
}

// inBackground is the Watch of a wait that leaves the core to the program.
func (w *Window) inBackground() wait.Watch { return wait.Watch{Check: w.Watch.Check, NoSpin: true} }

// leaveQueue starts work that ends with this rank out of a target's queue. The caller has a pin.
func (w *Window) leaveQueue(t *Target, work func()) {
	gone := make(chan struct{})
	earlier, _ := w.withdrawals.Swap(t, gone)
	w.withdrawing.Go(func() {
		work()
		if earlier != nil {
			<-earlier.(chan struct{})
		}
		w.withdrawals.CompareAndDelete(t, gone)
		close(gone)
	})
}

func (c *Caller) awaitWithdrawal(t *Target) error {
	gone, pending := c.withdrawals.Load(t)
	if !pending {
		return nil
	}
	return c.receive(gone.(chan struct{}))
}

func (c *Caller) acquireRemotely(t *Target, weight syncblock.Weight, how syncblock.Manner) error {
	w, agent := c.Window, t.Agent()
	call := new(wire.Call)
	if c.ctx == nil {
		// The usual case, a free lock, needs no second goroutine.
		if err := outcome(call, agent.Do(call, w.header(wire.Lock, uint64(weight), uint64(syncblock.Trying)), nil)); how == syncblock.Trying || !errors.Is(err, errBusy) {
			return err
		}
		call = new(wire.Call)
	}
	if how == syncblock.Queueing {
		if err := c.awaitWithdrawal(t); err != nil {
			return err
		}
	}
	var answer error
	sent, answered := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(answered)
		answer = agent.Start(call, w.header(wire.Lock, uint64(weight), uint64(how)), nil, nil)
		if close(sent); answer == nil {
			answer = outcome(call, agent.Wait(call))
		}
	}()
	err := c.receive(answered)
	if err == nil {
		return answer
	}
	// If a request fails here, the target is lost, and its lock with it.
	w.leaveQueue(t, func() {
		if <-sent; how == syncblock.Queueing {
			_ = agent.Send(w.header(wire.Lock, uint64(weight), uint64(syncblock.Retracting)), nil)
		}
		if <-answered; answer == nil {
			_ = agent.Do(new(wire.Call), w.header(wire.Unlock, uint64(weight)), nil)
		}
	})
	return err
}

func outcome(call *wire.Call, err error) error {
	if err == nil && call.Args[0] != 0 {
		return errBusy
	}
	return err
}

// giveBack releases the unused shared locks of a LockAll that has failed. It waits for no agent.
func (w *Window) giveBack(targets []Target) {
	for i := range targets {
		if t := &targets[i]; t.Control != nil {
			t.Control.Lock.Release(syncblock.Shared)
		} else {
			w.leaveQueue(t, func() { _ = t.Agent().Do(new(wire.Call), w.header(wire.Unlock, uint64(syncblock.Shared)), nil) })
		}
	}
}
