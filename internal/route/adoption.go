package route

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// An Adopt frame has one of these as its first flag.
const (
	adoptAll     = iota // of the region at the address that is its first argument
	explain             // why that was refused
	adoptHot            // the arguments are a region.Request
	adoptHotRead        // the same, with OnlyRead
)

const (
	// longCopy takes as long as a swap. The two exclude each other, so taking turns would only delay the mapping.
	longCopy = 4 << 20
	// longestWait bounds how long the owner looks for a good moment, while origins go on copying.
	longestWait = 10 * time.Millisecond
)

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
	refusal = link.Agent.Do(new(wire.Call), t.adoptFrame(adoptAll, address), nil)
	if errors.Is(refusal, rmaerr.ErrPeerLost) {
		return r, nil, refusal
	}
	r, err = t.find(address)
	return r, refusal, err
}

// charge counts some copies like x, which began at since, and asks for the memory that this makes worth adopting.
func (t *Target) charge(link *node.Link, r *region.Region, x *Transfer, since time.Duration, copies int) {
	if !t.heat.lose(since, x.Size, copies) {
		return
	}
	low, size := x.span()
	s := sample{region: r, span: region.Range{Start: low, End: low + uint64(size)}, lost: time.Duration(t.heat.unsampled.Swap(0)), now: clock()}
	s.straddles = t.regions.PartlyAdopted(r, s.span)
	hot := t.heat.charge(s, t.Window.Node.Settings.AdoptCost)
	if hot.Size() == 0 {
		return
	}
	request, ok := r.Ask(hot, x.operandSize(1) == 0)
	if !ok {
		return
	}
	header := t.adoptFrame(adoptHot, request.Start, request.End, uint64(request.Index))
	if request.OnlyRead {
		header.Flags[0] = adoptHotRead
	}
	// The table shows the outcome, and the next operation reports a lost owner.
	if x.Size >= longCopy {
		_ = link.Agent.Do(new(wire.Call), header, nil)
	} else {
		_ = link.Agent.Send(header, nil)
	}
}

// Adoption returns the work that an Adopt request asks for, which may take long. It
// does not touch the window, which need not wait for it.
func (s *Service) Adoption(request *wire.Request) func() error {
	what, args := request.Flags[0], request.Args
	switch what {
	case adoptAll:
		return func() error { return s.Regions.Adopt(args[0]) }
	case explain:
		return func() error { return s.Regions.Refusal(args[0]) }
	}
	hot := region.Request{Range: region.Range{Start: args[0], End: args[1]}, Index: uint32(args[2]), OnlyRead: what == adoptHotRead}
	work, awaited := s.Regions.Accept(hot), request.Reply().Wanted()
	patience := min(AdoptionCost(s.Self.Window.Node.Settings.AdoptCost, hot.Size()), longestWait)
	return func() error {
		// An owner that polls its queue is waiting already, perhaps inside its MPI.
		if !awaited && atomic.LoadUint32(&s.Self.Client.Arena.Queue.Presence) != arena.Present {
			wait.UntilIdle(patience)
		}
		work()
		return nil
	}
}
