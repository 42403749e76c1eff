package route

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wire"
)

// When an origin, in Go or in C, offers work in the owner's queue, and for how long.
const (
	// With longer blocks than these on average, the queue's second copy costs more than
	// the system calls, of which an update needs two.
	LongestCopyOffered   = 8 << 10
	longestUpdateOffered = 64 << 10
	// From this size on, memory is slower than either copy, and C keeps both ranks copying at once.
	ShortestCopyPipelined = 4 << 20
	// In nanoseconds: a few polls of the slowest host, and a small part of what CMA takes for a block.
	Patience         = 1500
	PatiencePerBlock = 60
	// So many blocks take CMA longer than it takes to wake the owner's agent, which then serves them.
	BlocksForAgent = 512
)

// offer asks the owner to carry out an action on some runs, and reports whether it has.
// The caller is inside the gate, and holds the stripes if the action is atomic.
func (t *Target) offer(a transfer.Action, runs []layout.Run, size int, operand, result []byte) (served bool, err error) {
	blocks, longest := 0, LongestCopyOffered
	for _, run := range runs {
		blocks += run.Count
	}
	if a.Mode >= transfer.Accumulate {
		longest = longestUpdateOffered
	}
	if size > arena.LaneBytes || len(runs) > arena.LaneRuns || size > blocks*longest || !t.Client.Polled() && blocks < BlocksForAgent {
		return false, nil
	}
	lane := t.Client.HoldLane()
	if lane == nil {
		return false, nil
	}
	defer lane.Release()
	listed, data := lane.Parts(len(runs))
	for i, run := range runs {
		listed[i] = arena.Run{Address: uint64(run.Offset), Stride: int64(run.Stride), Block: uint32(run.Block), Count: uint32(run.Count)}
	}
	copy(data, operand)
	lane.Request = arena.Request{Size: uint32(size), Runs: uint32(len(runs)), Mode: uint8(a.Mode), Op: uint8(a.Op), Kind: uint8(a.Kind)}

	queue, callAgent := &t.Client.Arena.Queue, blocks >= BlocksForAgent
	outcome, err := queue.Offer(lane, func(waited time.Duration) bool {
		t.Window.Watch.RunJobs() // the owner may be waiting for us in the same way
		if callAgent && waited > Patience {
			callAgent = false
			t.callAgent(queue)
		}
		return waited < time.Duration(Patience+blocks*PatiencePerBlock)
	}, t.Peer.Err)
	switch outcome {
	case arena.Served:
		copy(result, data[len(operand):])
	case arena.Faulted:
		err = rmaerr.New(rmaerr.ErrRange, "rank %d cannot update its memory at or after %#x", t.Peer.Rank, runs[0].Offset)
	}
	return outcome == arena.Served, err
}

// callAgent wakes a server. It neither waits for the socket, since the caller is inside the gate, nor for an answer.
func (t *Target) callAgent(queue *arena.Queue) {
	if atomic.CompareAndSwapUint32(&queue.AgentCalled, 0, 1) {
		go t.Agent().Send(wire.Header{Kind: wire.Poll, Object: wire.QueueObject}, nil) //nolint:errcheck // CMA reports a lost owner
	}
}

// An operation costs C one unit of Credit, and one more for every CreditUnit bytes, unless that is endless.
const (
	CreditUnit    = 1 << 10
	EndlessCredit = math.MaxUint32
)

// grantCredit lets C follow x, which goes to r by CMA, with more operations on such regions,
// since entering Go takes as long as a small one. It returns how many like x C has made
// since the last grant: x stands for those too. If their time counts towards an adoption,
// the grant is small, and varies so that no pattern of addresses escapes notice.
func (t *Target) grantCredit(link *node.Link, r *region.Region, x *transfer.Transfer) int {
	if !t.Window.Hosted || link.Agent == nil || link.NoCMA != nil {
		return 0
	}
	t.listCopied(link, r)
	grant := uint32(EndlessCredit)
	if t.adoptable(link, r) {
		t.sampling.Store(true)
	}
	if t.sampling.Load() {
		grant = 32 + rand.Uint32N(64)
	}
	before, left := t.granted.Swap(grant), atomic.SwapUint32(&t.Credit, grant)
	if before == EndlessCredit {
		return 0
	}
	return max(0, int(before)-int(left)) / (1 + x.Size/CreditUnit)
}

func (t *Target) listCopied(link *node.Link, r *region.Region) {
	if _, listed := t.Copied.Search(r.Start, uint64(r.Size())); listed {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if link.NoCMA == nil {
		atomic.StoreInt32(&t.PID, int32(link.CMA.PID()))
	}
	t.Copied.add(Span{Size: uint64(r.Size()), Start: r.Start, Current: r.Current, Generation: r.Generation}, false)
}
