package transfer

import (
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/wire"
)

func init() {
	wire.DeclareSent(wire.Windows, (*layout.Run)(nil), ArgRuns, ArgSize, ArgBlocking, LongestBatch, batchRuns, extraRuns,
		Put, Get, Accumulate, Fetch, Compare, modes)
}
