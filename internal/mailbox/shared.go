package mailbox

import "github.com/shmrma/shmrma/internal/wire"

func init() {
	wire.DeclareSent(wire.Messages, (*envelope)(nil), pieceBytes, offerNoRing, offerRing, offerAddress, revocation, closure)
	wire.DeclareMapped(wire.Messages, (*ring)(nil), recordAlign, largestInRing)
}
