package loss

import "github.com/shmrma/shmrma/internal/wire"

func init() { wire.DeclareSent(wire.Nodes, (*message)(nil), nobody) }
