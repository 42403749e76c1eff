package node

import "github.com/shmrma/shmrma/internal/heap"

// Shed gives up a dead peer's segments, other than its heap and those that this process has
// offered in turn. The pages of each go with the last mapping that anyone holds.
func (l *Link) Shed() {
	offers := &l.peer.node.offers
	shed := func(mapper *heap.Mapper) {
		offers.mu.RLock()
		defer offers.mu.RUnlock()
		if _, offered := offers.ids[mapper.Segment()]; !offered {
			mapper.Close()
		}
	}
	if l.adopted != nil {
		shed(l.adopted)
	}
	for _, mapper := range l.fetched.mappers.Range {
		shed(mapper.(*heap.Mapper))
	}
}
