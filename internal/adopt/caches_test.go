package adopt

import (
	"testing"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/testing/child"
)

// lazyCache has at most one registration, which really pins its pages until Unpin.
type lazyCache struct {
	ring       *uring
	memory     vma.Range
	valid      bool
	unregister func()
}

func (c *lazyCache) register(b []byte) {
	c.memory, c.valid, c.unregister = rangeOf(b), true, c.ring.register(b)
}

func (c *lazyCache) Invalidate(address, size uintptr) {
	if address < c.memory.End && c.memory.Start < address+size {
		c.valid = false
	}
}

func (c *lazyCache) Unpin(address, size uintptr) bool {
	if c.Invalidate(address, size); !c.valid && c.unregister != nil {
		c.unregister()
		c.unregister = nil
	}
	return true
}

func TestIdleRegistrationsGiveWay(t *testing.T) {
	child.Run(t, func() {
		needPageTest(t)
		s, b, cache := newSpace(t), fill(anonymous(t, 4*onePage)), &lazyCache{ring: newUring(t)}
		s.Caches = cache
		cache.register(b)
		lease := adoptWhenIdle(t, s, b)
		cache.register(b)
		whenIdle(t, lease.Release)
		wantFilled(t, b)
	})
}

// With on-demand paging, nothing shows the page test a registration made just before the freeze.
func TestCachesHearAfterTheSwapToo(t *testing.T) {
	s, b, cache := newSpace(t), fill(anonymous(t, onePage)), new(lazyCache)
	s.Caches, cache.memory = cache, rangeOf(b)
	gateOf(s).before = func(int) { cache.valid = true }
	lease := adoptWhenIdle(t, s, b)
	if cache.valid {
		t.Error("a registration has outlived the adoption")
	}
	if whenIdle(t, lease.Release); cache.valid {
		t.Error("a registration has outlived the release")
	}
}
