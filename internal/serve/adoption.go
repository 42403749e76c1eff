package serve

import (
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// longestWait bounds how long the owner looks for a good moment, while origins go on copying.
const longestWait = 10 * time.Millisecond

// adoption returns the work that an Adopt request asks for, which may take long. It
// does not touch the window, which need not wait for it.
func (w *Window) adoption(request *wire.Request) func() error {
	what, args := request.Flags[0], request.Args
	switch what {
	case region.AdoptAll:
		return func() error { return w.Regions.Adopt(args[0]) }
	case region.ExplainRefusal:
		return func() error { return w.Regions.Refusal(args[0]) }
	}
	hot := region.Request{Range: region.Range{Start: args[0], End: args[1]}, Index: uint32(args[2]), OnlyRead: what == region.AdoptHotRead}
	work, awaited := w.Regions.Accept(hot), request.Reply().Wanted()
	patience := min(region.AdoptionCost(w.Node.Settings.AdoptCost, hot.Size()), longestWait)
	return func() error {
		// An owner that polls its queue is waiting already, perhaps inside its MPI.
		if !awaited && atomic.LoadUint32(&w.Client.Arena.Queue.Presence) != arena.Present {
			wait.UntilIdle(patience)
		}
		work()
		return nil
	}
}
