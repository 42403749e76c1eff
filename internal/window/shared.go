package window

import "github.com/shmrma/shmrma/internal/wire"

func init() {
	wire.DeclareSent(wire.Windows, (*ballot[offer])(nil), (*acceptance)(nil), (*complaint)(nil),
		Create, Allocate, Dynamic, Shared, lastBarrier)
}
