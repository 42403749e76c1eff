package mailbox

import "github.com/shmrma/shmrma/internal/wire"

func init() {
	wire.DeclareSent(wire.Messages, (*envelope)(nil), pieceBytes, offerNoRing, offerRing, offerAddress, closure)
	wire.DeclareMapped(wire.Messages, (*ring)(nil), recordAlign, largestInRing)
}
