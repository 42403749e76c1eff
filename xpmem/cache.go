package xpmem

import (
	"errors"
	"os"
	"slices"
	"sync"
)

// idleLimit bounds the unused mappings kept per peer. Each counts against
// vm.max_map_count, pins the pages it has touched, and slows the owner's munmap.
const idleLimit = 128

// A span is a range of the peer's addresses.
type span struct{ start, end uintptr }

var pageSize = uintptr(os.Getpagesize())

// pagesOf rounds a range outwards to whole pages. A coarser unit would save
// mappings, but a fault also pins the neighbouring pages of its mapping. If the
// owner's allocator discarded one at that moment, the stale page would stay mapped.
func pagesOf(address uintptr, size int) span {
	return span{address &^ (pageSize - 1), (address + uintptr(size) + pageSize - 1) &^ (pageSize - 1)}
}

// A mapper maps the memory of one peer.
type mapper interface {
	attach(span) ([]byte, error)
	detach([]byte) error
	release() error
}

type mapping struct {
	span
	bytes []byte
	users int
	cache *cache
}

// A cache shares mappings between their users, and keeps the ones released last.
// It needs no invalidation, since the driver follows the owner's page tables.
type cache struct {
	mu       sync.Mutex
	peer     mapper
	mappings map[span]*mapping
	idle     []*mapping // oldest first
	closed   bool
}

func (c *cache) acquire(s span) (*mapping, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, ErrClosed
	}
	m := c.mappings[s]
	if m == nil {
		bytes, err := c.peer.attach(s)
		if err != nil {
			return nil, err
		}
		if c.mappings == nil {
			c.mappings = map[span]*mapping{}
		}
		m = &mapping{span: s, bytes: bytes, cache: c}
		c.mappings[s] = m
	} else if m.users == 0 {
		i := len(c.idle) - 1
		for c.idle[i] != m {
			i--
		}
		c.idle = slices.Delete(c.idle, i, i+1)
	}
	m.users++
	return m, nil
}

func (c *cache) release(m *mapping) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.users--; m.users == 0 {
		c.idle = append(c.idle, m)
		// Detaching fails only if the driver has already dropped the mapping.
		_ = c.trim()
	}
}

func (c *cache) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	c.closed = true
	return c.trim()
}

// trim detaches the idle mappings that may not be kept. Releasing the peer
// would unmap everything, so a closed cache leaves that to its last user.
func (c *cache) trim() (err error) {
	for len(c.idle) > idleLimit || c.closed && len(c.idle) > 0 {
		oldest := c.idle[0]
		c.idle = slices.Delete(c.idle, 0, 1)
		delete(c.mappings, oldest.span)
		err = errors.Join(err, c.peer.detach(oldest.bytes))
	}
	if c.closed && len(c.mappings) == 0 {
		err = errors.Join(err, c.peer.release())
	}
	return err
}
