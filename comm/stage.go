package comm

import (
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/node"
)

// stages holds the idle blocks through which this process lends operands. There
// are as many as it has ever needed at once, which is one for each goroutine that reduces.
var stages stagePool

type stagePool struct {
	sync.Mutex
	idle []heap.Block
}

// take returns the zero Block if memory has run out.
func (p *stagePool) take() (block heap.Block) {
	p.Lock()
	defer p.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		block, p.idle = p.idle[last], p.idle[:last]
	} else {
		block, _ = node.Running().Heap.Alloc(segmentBytes)
	}
	return block
}

func (p *stagePool) giveBack(block heap.Block) {
	p.Lock()
	defer p.Unlock()
	p.idle = append(p.idle, block)
}

// mapStage returns nil if it cannot.
func mapStage(peer *node.Peer, offset uint64) []byte {
	link, err := peer.Connect()
	if err != nil {
		return nil
	}
	memory, err := link.Heap.Map(offset, segmentBytes)
	if err != nil {
		return nil
	}
	return unsafe.Slice((*byte)(memory), segmentBytes)
}
