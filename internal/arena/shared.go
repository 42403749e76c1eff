package arena

import "github.com/shmrma/shmrma/internal/wire"

func init() {
	wire.DeclareMapped(wire.Nodes, (*Arena)(nil), (*Run)(nil), StripeShift, GoSlots, Shut, Open, Shutting,
		LaneRuns, LaneBytes, Present, ByServer, Declined, Served, Faulted)
}
