package serve

import (
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

var ownQueue atomic.Pointer[arena.Queue]

// WhileWaiting has this process's waits serve its queue.
func WhileWaiting(q *arena.Queue) {
	ownQueue.Store(q)
	wait.SetServer(func() (wanted, served bool) { return q.Serve(transfer.RunLane) })
}

// OnCall is the agent's handler for an origin that has found no thread waiting.
func OnCall(*node.Peer, *wire.Request) error {
	if q := ownQueue.Load(); q != nil {
		atomic.StoreUint32(&q.AgentCalled, 0)
		q.Serve(transfer.RunLane)
	}
	return nil
}
