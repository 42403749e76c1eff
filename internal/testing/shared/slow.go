package shared

import "bytes"

// SlowStores widens the time for which a missing barrier shows.
type SlowStores struct {
	memory []byte
	next   int
}

// NewSlowStores takes more memory than a core's caches hold.
func NewSlowStores() *SlowStores { return &SlowStores{memory: bytes.Repeat([]byte{1}, 32<<20)} }

// Issue fills the store buffer with cache misses, behind which the next store waits.
func (s *SlowStores) Issue(count int) {
	for range count {
		s.next = (s.next + 1299709) & (len(s.memory) - 1)
		s.memory[s.next] = 1
	}
}
