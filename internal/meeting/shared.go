package meeting

import "github.com/shmrma/shmrma/internal/wire"

func init() {
	wire.DeclareSent(wire.Messages, (*greeting)(nil), ListenerRank, DialerRank, accepted, failed)
}
