package route

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"

	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/node"
)

// spansPerCall bounds the list that one batch hands to the kernel at a time.
const spansPerCall = 1024

// grantOffers lets C follow a tiny copy with some more like it, since entering Go takes
// longer than the desk does. It returns how many C has made since the last grant: x stands
// for those too. Their number varies, so that no pattern of addresses escapes notice.
func (t *Target) grantOffers(link *node.Link, x *Transfer) int {
	if !t.Window.Hosted || link.Agent == nil || link.NoCMA != nil || x.Mode >= Accumulate || x.Size > arena.ErrandBytes {
		return 0
	}
	grant := 16 + rand.Uint32N(32)
	return max(0, int(t.granted.Swap(grant))-int(atomic.SwapUint32(&t.Offers, grant)))
}

func (t *Target) runByCMA(link *node.Link, x *Transfer) error {
	// A dead peer's PID may belong to another process by now.
	if err := t.Peer.Err(); err != nil {
		return err
	}
	m := memory{guest: &t.Guest, watch: &t.Window.Watch, process: &link.CMA, target: t}
	switch err := m.run(x); {
	case err == nil:
		return nil
	case errors.Is(err, cma.ErrGone):
		return t.Peer.Blame(err)
	case errors.Is(err, cma.ErrFault):
		return fault.New(fault.ErrRange, "rank %d: %w", t.Peer.Rank, err)
	default:
		return err
	}
}

// moveBlock copies data to the owner's address, or from it.
func (m *memory) moveBlock(data []byte, address uint64, write bool) error {
	if err := m.guest.EnterGate(*m.watch); err != nil {
		return err
	}
	defer m.guest.LeaveGate()
	if len(data) <= arena.ErrandBytes {
		e := arena.Errand{Window: m.target.Window.ID, Address: address, Size: uint32(len(data)), Write: write}
		if write {
			copy(e.Data[:], data)
		}
		ran, err := m.guest.Arena.Desk.Offer(&e, m.target.Peer.Err)
		if ran && !write {
			copy(data, e.Data[:])
		}
		if ran || err != nil {
			return err
		}
	}
	if write {
		return m.process.Write(data, uintptr(address))
	}
	return m.process.Read(data, uintptr(address))
}

// moveRuns is moveBlock for the runs of a batch.
func (m *memory) moveRuns(b *batch, packed []byte, write bool) error {
	if len(b.runs) == 1 && b.runs[0].Count == 1 {
		return m.moveBlock(packed, uint64(b.runs[0].Offset), write)
	}
	if err := m.guest.EnterGate(*m.watch); err != nil {
		return err
	}
	defer m.guest.LeaveGate()
	b.spans = b.spans[:0]
	size := 0
	for _, run := range b.runs {
		for i := range run.Count {
			b.spans = append(b.spans, cma.Span{Address: uintptr(run.Offset + i*run.Stride), Length: run.Block})
			if size += run.Block; len(b.spans) < spansPerCall && size < len(packed) {
				continue
			}
			var err error
			if write {
				err = m.process.Scatter(packed[:size], b.spans)
			} else {
				err = m.process.Gather(packed[:size], b.spans)
			}
			if err != nil {
				return err
			}
			packed, b.spans, size = packed[size:], b.spans[:0], 0
		}
	}
	return nil
}
