package comm

import "github.com/shmrma/shmrma/internal/wire"

func init() {
	wire.DeclareSent(wire.Messages, (*view)(nil), (*choice)(nil), worldChannel, selfChannel,
		invalidCall, barrierCall, allgatherCall, bcastCall, allreduceCall, dupCall, idupCall, splitCall,
		reduceCall, broadcastCall, gatherCall, typedAllgatherCall, placeStep, outcomeStep, allClearStep, firstPiece)
}
