package serve

import (
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wire"
)

// Queue serves the queue in this process's arena.
type Queue struct{ shared *arena.Queue }

// QueueOn returns a node's Queue, and opens it on first use.
func QueueOn(n *node.Node) *Queue {
	return node.OpenOnce(n, wire.QueueObject, func(n *node.Node) *Queue { return &Queue{&n.Arena().Queue} })
}

// RunJobs is the wait.Jobs of the threads that wait for a peer.
func (q *Queue) RunJobs() (wanted, served bool) { return q.shared.Serve(transfer.RunLane) }

// Serve implements node.Object, for an origin that has found no thread waiting.
func (q *Queue) Serve(_ *node.Peer, request *wire.Request) error {
	if request.Kind != wire.Poll {
		return request.ErrUnknown()
	}
	atomic.StoreUint32(&q.shared.AgentCalled, 0)
	q.RunJobs()
	return nil
}
