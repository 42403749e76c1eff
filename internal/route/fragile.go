package route

import (
	"time"

	"github.com/shmrma/shmrma/internal/fragile"
	"github.com/shmrma/shmrma/internal/transfer"
)

// lossDelay bounds the time between a dying process's loss of its memory and that of its sockets.
const lossDelay = 500 * time.Millisecond

// runFragile runs a transfer on memory that may fault: this process's outside one attachment, or
// an XPMEM mapping, whose owner may die or unmap it. The fast paths could not make that an error.
func (t *Target) runFragile(x *transfer.Transfer, local uintptr, address uint64) (err error) {
	m := t.mapped(local, address)
	m.Fragile = true
	if !fragile.Try(func() { err = m.Run(x) }) {
		return err
	}
	if m.Shift != 0 {
		if err := t.Peer.AwaitLoss(lossDelay); err != nil {
			return err
		}
	}
	return transfer.FaultError(t.Peer.Rank)
}
