package syncblock

import "github.com/shmrma/shmrma/internal/wire"

func init() {
	wire.DeclareSent(wire.Nodes, Arrived, Posted, Completed, Notified, Signals, Exclusive, Shared, Queueing, Trying, Retracting)
	wire.DeclareMapped(wire.Nodes, (*Control)(nil), (*Line)(nil))
}
