package window

import "github.com/shmrma/shmrma/internal/node"

// reclaimFromDead gives back the memory of ranks that have died, once every survivor has left
// the window. A segment lives as long as any process has it, and links to the dead stay.
func (w *Window) reclaimFromDead() {
	for rank := range w.Targets {
		t := &w.Targets[rank]
		if !t.Peer.Local() || !t.Peer.Linked() || !t.Peer.Ended() {
			continue
		}
		link, err := t.Connect()
		if err != nil {
			continue
		}
		// Its heap stays mapped for its arena and control blocks, so the window's own block is emptied.
		place, size := w.wholePlace, w.wholeSize
		if t.Premapped == nil && (w.Flavor == Allocate || w.Flavor == Shared) {
			place, size = t.Place()
		} else if rank != 0 {
			size = 0
		}
		if size > 0 && place.Segment == node.HeapSegment {
			_ = link.Heap.Segment().Discard(int64(place.Offset), int64(size)) // then the pages stay
		}
		link.CloseSegments()
	}
}
