package node

import "github.com/shmrma/shmrma/internal/heap"

// CloseSegments gives up a dead peer's segments, other than its heap and those that this process has
// offered in turn. The pages of each go with the last mapping that anyone holds.
func (l *Link) CloseSegments() {
	offers := &l.peer.node.offers
	closeUnlessOffered := func(mapper *heap.Mapper) {
		offers.mu.RLock()
		defer offers.mu.RUnlock()
		if _, offered := offers.ids[mapper.Segment()]; !offered {
			mapper.Close()
		}
	}
	if l.adopted != nil {
		closeUnlessOffered(l.adopted)
	}
	for _, mapper := range l.fetched.mappers.Range {
		closeUnlessOffered(mapper.(*heap.Mapper))
	}
}
