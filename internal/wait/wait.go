// Package wait blocks on words of shared memory: a short spin, then a futex,
// waking now and then to ask whether the wait should be given up.
package wait

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/shm"
)

const (
	// A pause can take 140 cycles, as long as a line takes to arrive from the next
	// core. So a spin starts without any, for about as long as a prompt answer takes.
	eagerPolls = 128
	// Pauses between looks at the clock.
	pausesPerRound = 32
	// A waiter that nobody will wake, or that drives a host MPI, polls with naps in this range.
	shortestNap, longestNap = 20 * time.Microsecond, 2 * time.Millisecond
)

// Glance is how many nanoseconds a waiter looks for jobs after each nap. An origin
// offers none to a sleeper, and needs a few system calls' time to see that it is back.
const Glance = 10_000

// Any other waiter wakes this often, which bounds how late it learns of a failure.
var watchInterval = 50 * time.Millisecond

var spin atomic.Int64

// SetSpin sets how long waits spin before they sleep. It is zero when ranks outnumber cores.
func SetSpin(d time.Duration) { spin.Store(int64(d)) }

// Spin returns the value of SetSpin.
func Spin() time.Duration { return time.Duration(spin.Load()) }

// Watch is what a waiter attends to besides its word. The zero Watch waits for ever.
type Watch struct {
	Check    func() error // a reason to give up
	Progress func()       // drives a host MPI
	Jobs     Jobs         // to run while Until spins, or nil
	NoSpin   bool         // the waker is this process's agent, which may need this very core
}

// Jobs does small pieces of work for peers, on a thread that spins anyway. It reports
// whether any are to be expected, and whether it has just done one.
type Jobs func() (wanted, served bool)

// RunJobs runs the Jobs, if there are any.
func (w *Watch) RunJobs() (wanted, served bool) {
	if w.Jobs == nil {
		return false, false
	}
	return w.Jobs()
}

// A Futex is 32 bits of shared memory that change whenever the awaited condition may have.
type Futex struct {
	Value    *uint32
	Sleepers *uint32 // the waker skips its system call while this is zero; nil if it never wakes
	Mask     uint32  // futex bitset
}

// Until returns once done reports true, or with the error of watch.Check.
//
// Ordering: the sleeper raises Sleepers and the kernel then rereads Value; the
// waker changes Value and then reads Sleepers. All four are sequentially
// consistent, so one side sees the other and no wake-up is lost.
func Until(f Futex, watch Watch, done func() bool) error {
	if done() || spinEagerly(watch, done) {
		return nil
	}
	if !watch.NoSpin {
		beginIdle()
		defer endIdle()
	}
	return until(f, watch, done)
}

// UntilContext is Until that also ends, with the cause, when ctx does.
func UntilContext(ctx context.Context, f Futex, watch Watch, done func() bool) error {
	if ctx.Done() == nil {
		return Until(f, watch, done)
	}
	// Check runs only before a sleep, so a wait that ends while spinning registers nothing.
	var stop func() bool
	check, futex := watch.Check, f.Value
	watch.Check = func() (err error) {
		if stop == nil {
			stop = context.AfterFunc(ctx, func() { shm.Wake(futex, shm.Everyone) })
		}
		if check != nil {
			err = check()
		}
		return cmp.Or(err, context.Cause(ctx))
	}
	err := Until(f, watch, done)
	if stop != nil {
		stop()
	}
	return err
}

func until(f Futex, watch Watch, done func() bool) error {
	if spinUntil(f.Value, watch, Spin(), done) {
		return nil
	}
	nap, limit := watchInterval, watchInterval
	if f.Sleepers == nil || watch.Progress != nil {
		nap, limit = shortestNap, longestNap
	}
	for ; ; nap = min(nap+nap/4, limit) {
		if watch.Progress != nil {
			watch.Progress()
		}
		// Check comes first: a peer that did its part and then exited has not failed us.
		var err error
		if watch.Check != nil {
			err = watch.Check()
		}
		seen := atomic.LoadUint32(f.Value)
		if done() {
			return nil
		}
		if err != nil {
			return err
		}
		f.sleep(seen, nap)
		if wanted, _ := watch.RunJobs(); wanted && spinUntil(f.Value, watch, Glance, done) {
			return nil
		}
	}
}

// Poll is Until for a word whose writer makes no wake-up call. Such waits are
// inside the engine's own short locks, so they take on no jobs.
func Poll(value *uint32, watch Watch, done func() bool) error {
	if done() || spinEagerly(watch, done) {
		return nil
	}
	watch.Jobs = nil
	return until(Futex{Value: value, Mask: shm.Everyone}, watch, done)
}

func (f Futex) sleep(seen uint32, nap time.Duration) {
	if f.Sleepers != nil {
		atomic.AddUint32(f.Sleepers, 1)
		defer atomic.AddUint32(f.Sleepers, ^uint32(0))
	}
	shm.Wait(f.Value, seen, f.Mask, nap)
}

func spinEagerly(watch Watch, done func() bool) bool {
	if watch.NoSpin || Spin() == 0 {
		return false
	}
	for range eagerPolls {
		if done() {
			return true
		}
	}
	return false
}

// spinUntil spins for a while. If that brings jobs, it goes on until a whole Spin has brought none.
func spinUntil(value *uint32, watch Watch, first time.Duration, done func() bool) bool {
	if watch.NoSpin || Spin() == 0 {
		return false
	}
	for length := first; ; length = Spin() {
		finished, worked := spinOnce(value, watch.Progress, watch.Jobs, length, done)
		if finished || !worked || watch.Check != nil && watch.Check() != nil {
			return finished
		}
	}
}

func spinOnce(value *uint32, progress func(), jobs Jobs, length time.Duration, done func() bool) (finished, worked bool) {
	// An arm64 core rests until the word changes, which may outlast the budget and
	// would starve a host MPI. Elsewhere a rest is only a pause.
	rest := runtime.GOARCH == "arm64" && progress == nil
	var wanted, served bool
	for start := Clock(); !finished && Clock()-start < length; {
		for range pausesPerRound {
			seen := atomic.LoadUint32(value)
			if finished = done(); finished {
				break
			}
			if jobs != nil {
				wanted, served = jobs()
				worked = worked || served
			}
			if rest && !wanted {
				arch.Await(value, seen)
				break
			}
			arch.Pause()
		}
		if progress != nil && !finished {
			progress()
		}
	}
	return finished, worked
}
