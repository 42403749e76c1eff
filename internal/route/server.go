package route

import (
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/fragile"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

var ownQueue atomic.Pointer[arena.Queue]

// StartServer has this process's waits serve its queue.
func StartServer(q *arena.Queue) {
	ownQueue.Store(q)
	wait.SetServer(func() (wanted, served bool) { return q.Serve(runRequest) })
}

// ServeOnCall is the agent's handler for an origin that has found no thread waiting.
func ServeOnCall(*node.Peer, *wire.Request) error {
	if q := ownQueue.Load(); q != nil {
		atomic.StoreUint32(&q.AgentCalled, 0)
		q.Serve(runRequest)
	}
	return nil
}

// runRequest trusts a request's addresses as the kernel trusts those of CMA, and
// likewise survives those that it cannot read or write.
func runRequest(l *arena.Lane) (outcome uint8) {
	r := l.Request
	a, size := Action{Mode(r.Mode), element.Op(r.Op), element.Kind(r.Kind)}, int(r.Size)
	if size == 0 || size > arena.LaneBytes || r.Runs > arena.LaneRuns || !a.valid(size) {
		return arena.Declined
	}
	runs, data := l.Parts(int(r.Runs))
	operand, result := data[:a.operandSize(size)], data[a.operandSize(size):][:a.resultSize(size)]

	// A region need not be mapped, or writable.
	defer fragile.End(fragile.Begin())
	defer func() { _ = recover() }()
	outcome = arena.Declined
	switch values := l.Scratch[:size]; a.Mode {
	case Put:
		moveOwn(runs, operand, true)
	case Get:
		moveOwn(runs, result, false)
	default:
		if moveOwn(runs, values, false); a.update(values, operand, result) {
			outcome = arena.Faulted
			moveOwn(runs, values, true)
		}
	}
	return arena.Served
}

// moveOwn copies packed to runs of this process's memory, or from them.
func moveOwn(runs []arena.Run, packed []byte, write bool) {
	for _, run := range runs {
		block, count := int(run.Block), int(run.Count)
		own, dense := Pointer(uintptr(run.Address)), packed[:block*count:len(packed)]
		if write {
			copyForPeer(own, int(run.Stride), unsafe.Pointer(&dense[0]), block, block, count)
		} else {
			copyForPeer(unsafe.Pointer(&dense[0]), block, own, int(run.Stride), block, count)
		}
		packed = packed[len(dense):]
	}
}
