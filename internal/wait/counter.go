package wait

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/shm"
)

// Counter is a count in shared memory that any process raises and its owner waits for.
//
// Ordering: Add is a release and Load an acquire, so whoever sees the new value
// sees all that the raiser wrote before.
type Counter struct {
	Value    uint64
	Sleepers uint32
	_        uint32
}

// Add raises the counter and wakes its waiters.
func (c *Counter) Add(n uint64) {
	atomic.AddUint64(&c.Value, n)
	if atomic.LoadUint32(&c.Sleepers) != 0 {
		c.Wake()
	}
}

// Load returns the count.
func (c *Counter) Load() uint64 { return atomic.LoadUint64(&c.Value) }

// Wake makes every waiter consult its Watch.
func (c *Counter) Wake() { shm.Wake(c.futex(), shm.Everyone) }

// Await returns once the count is at least goal.
func (c *Counter) Await(goal uint64, watch Watch) error {
	return Until(Futex{c.futex(), &c.Sleepers, shm.Everyone}, watch, func() bool { return c.Load() >= goal })
}

// AwaitContext is Await that also ends when ctx does.
func (c *Counter) AwaitContext(ctx context.Context, goal uint64, watch Watch) error {
	return UntilContext(ctx, Futex{c.futex(), &c.Sleepers, shm.Everyone}, watch, func() bool { return c.Load() >= goal })
}

// futex is the low half of Value; both architectures are little-endian.
func (c *Counter) futex() *uint32 { return (*uint32)(unsafe.Pointer(&c.Value)) }
