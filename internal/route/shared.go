package route

import (
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/wire"
)

func init() {
	wire.DeclareSent(wire.Windows, (*layout.Run)(nil), argRuns, argSize, argBlocking, blockBytes, batchRuns, spareRuns,
		Put, Get, Accumulate, Fetch, Compare, modes, adoptAll, explain, adoptHot, adoptHotRead)
}
