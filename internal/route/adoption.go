package route

import (
	"errors"
	"time"

	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// longCopy takes as long as a swap. The two exclude each other, so taking turns would only delay the mapping.
const longCopy = 4 << 20

func (t *Target) adoptable(link *node.Link, r *region.Region) bool {
	return r.State.Adoptable() && link.Agent != nil && !t.Window.MappedOnly && t.Window.Node.Settings.Routes.Has(settings.Shm)
}

func (t *Target) adoptFrame(what uint8, args ...uint64) wire.Header {
	h := wire.Header{Kind: wire.Adopt, Object: t.Window.ID, Flags: [3]uint8{what}}
	copy(h.Args[:], args)
	return h
}

// adopt asks the owner to adopt all of the region at address, and returns that
// region afterwards. A refusal is no error.
func (t *Target) adopt(link *node.Link, address uint64) (r region.Region, refusal, err error) {
	refusal = link.Agent.Do(new(wire.Call), t.adoptFrame(region.AdoptAll, address), nil)
	if errors.Is(refusal, rmaerr.ErrPeerLost) {
		return r, nil, refusal
	}
	r, err = t.find(address)
	return r, refusal, err
}

// charge counts some copies like x, which began at since, and asks for the memory that this makes worth adopting.
func (t *Target) charge(link *node.Link, r *region.Region, x *transfer.Transfer, since time.Duration, copies int) {
	if !t.meter.count(since, x.Size, copies) {
		return
	}
	low, size := x.Span()
	s := sample{region: r, span: region.Range{Start: low, End: low + uint64(size)}, lost: time.Duration(t.meter.unsampled.Swap(0)), now: wait.Clock()}
	s.straddles = t.regions.PartlyAdopted(r, s.span)
	hot := t.meter.charge(s, t.Window.Node.Settings.AdoptCost)
	if hot.Size() == 0 {
		return
	}
	request, ok := r.Ask(hot, x.OperandSize(1) == 0)
	if !ok {
		return
	}
	header := t.adoptFrame(region.AdoptHot, request.Start, request.End, uint64(request.Index))
	if request.OnlyRead {
		header.Flags[0] = region.AdoptHotRead
	}
	// The table shows the outcome, and the next operation reports a lost owner.
	if x.Size >= longCopy {
		_ = link.Agent.Do(new(wire.Call), header, nil)
	} else {
		_ = link.Agent.Send(header, nil)
	}
}
