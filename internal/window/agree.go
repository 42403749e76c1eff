package window

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// ballot is one rank's part of a round of Open.
type ballot[T any] struct {
	Value  T
	Failed bool
}

// complaint carries a failed rank's error to the others.
type complaint struct {
	Code uint8
	Text [511]byte
}

// gatherError is a failure of the communicator, after which ranks may disagree on the outcome.
type gatherError struct{ error }

func (e gatherError) Unwrap() error { return e.error }

// agree returns every rank's value, or fails on all ranks if failure is set on any.
func agree[T any](comm Comm, own T, failure error) ([]T, error) {
	ballots, err := gather(comm, ballot[T]{own, failure != nil})
	if err != nil {
		return nil, err
	}
	values := make([]T, len(ballots))
	for rank := range ballots {
		values[rank] = ballots[rank].Value
	}
	culprit := slices.IndexFunc(ballots, func(b ballot[T]) bool { return b.Failed })
	if culprit < 0 {
		return values, nil
	}
	var ours complaint
	if failure != nil {
		ours.Code = rmaerr.Code(failure)
		copy(ours.Text[:], failure.Error())
	}
	complaints, err := gather(comm, ours)
	switch {
	case failure != nil:
		return nil, failure
	case err != nil:
		return nil, err
	}
	theirs := &complaints[culprit]
	return nil, fmt.Errorf("on rank %d: %w", culprit, rmaerr.Decode(theirs.Code, string(bytes.TrimRight(theirs.Text[:], "\x00"))))
}

func gather[T any](comm Comm, own T) ([]T, error) {
	all := make([]T, comm.Size())
	if err := comm.Allgather(wire.Bytes(&own), wire.SliceBytes(all)); err != nil {
		return nil, gatherError{err}
	}
	return all, nil
}
