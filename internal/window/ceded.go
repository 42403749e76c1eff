package window

// Inside an MPI, C keeps the window's epochs, and this file is what it needs for that.

// AllRanks stands for every rank in Drain.
const AllRanks = -1

// CedeEpochs leaves epochs to the caller, who makes no other epoch call. Every rank is
// accessible from now until Free.
func (w *Window) CedeEpochs() { w.Epoch = Fenced }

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

// Hopeless returns the loss that fails a wait. fence is the number of the fence that waits, or zero.
func (w *Window) Hopeless(fence uint64) error {
	if doomed := w.doomed.Load(); fence != 0 && (doomed == 0 || fence < doomed) {
		return nil
	}
	return w.lossError()
}
