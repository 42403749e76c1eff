package measure

import (
	"context"
	"fmt"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

// Matrix times a notified put between every two ranks, one pair at a time.
func (s *Session) Matrix() error {
	rank, size := s.World.Rank(), s.World.Size()
	s.expect(size * (size - 1) / 2)
	for from := range size {
		for to := from + 1; to < size; to++ {
			result := Result{From: from, To: to}
			err := s.among(rank == from || rank == to, func(pair *comm.Comm) error {
				samples, err := s.pingPong(pair, Trial{Name: "ping_pong"})
				if err == nil {
					result.Sample = samples[0].per(2)
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("ranks %d and %d: %w", from, to, err)
			}
			if err := broadcast(s.World, &result.Sample, from); err != nil {
				return err
			}
			s.add(result)
		}
	}
	return nil
}

// pingPong passes a number back and forth in each of the trials, and returns the times of a round trip.
func (s *Session) pingPong(pair *comm.Comm, trials ...Trial) (samples []Sample, err error) {
	w, err := openWindow[uint64](pair, Allocate, 1)
	if err != nil {
		return nil, err
	}
	e := &exchange{window: w, round: []uint64{0}}
	for i := range trials {
		trials[i].Loop, trials[i].ask = e.roundTrips, w.asker(1-pair.Rank())
	}
	err = steps(
		func() (err error) { samples, err = w.measure(s, lockAllEpoch, trials...); return err },
		func() error { return s.verify(pair, e.right()) },
		w.close,
	)
	return samples, err
}

// An exchange is one rank's side of a ping-pong.
type exchange struct {
	window[uint64]
	round []uint64 // the number that is passed
	wrong bool
}

func (e *exchange) right() bool { return e.round[0] > 0 && !e.wrong }

func (e *exchange) roundTrips(n int) error {
	first := e.Rank() == origin
	for range n {
		e.round[0]++
		if first {
			if err := e.send(target); err != nil {
				return err
			}
		}
		if err := e.WaitNotify(context.Background(), 0, int(e.round[0])); err != nil {
			return err
		}
		e.wrong = e.wrong || e.memory[0] != e.round[0]
		if !first {
			if err := e.send(origin); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *exchange) send(rank int) error {
	if err := osc.PutNotify(e.Window, e.round, rank, 0, 0); err != nil {
		return err
	}
	return e.FlushLocal(rank)
}
