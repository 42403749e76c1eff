package window

// Inside an MPI, C keeps the window's epochs, and this file is what it needs for that.

// AllRanks stands for every rank in Drain.
const AllRanks = -1

// LeaveEpochsToHost leaves epochs to the caller, who makes no other epoch call. Every rank is
// accessible from now until Free.
func (w *Window) LeaveEpochsToHost() { w.Epoch = Fenced }

// Drain completes the operations that are queued for a rank; if local is set, only here.
// It makes no barrier for mapped ones, and reports a lost rank.
func (w *Window) Drain(rank int, local bool) error {
	switch {
	case rank == AllRanks && local:
		return w.completeQueuedLocally()
	case rank == AllRanks:
		return w.completeQueued()
	case local:
		return firstError(w.Targets[rank].FlushLocal(), w.lossError())
	}
	return firstError(w.Targets[rank].Flush(), w.lossError())
}

// WaitErr returns the loss that fails a wait. fence is the number of the fence that waits, or zero.
func (w *Window) WaitErr(fence uint64) error {
	if fence == 0 {
		return w.losses.Err()
	}
	return w.losses.BarrierErr(fence)
}
