package measure

import (
	"context"
	"fmt"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/wire"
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
				samples, route, err := s.rally(pair, Trial{Name: "rally"})
				if err == nil {
					result.Sample, result.Route = samples[0], route
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("ranks %d and %d: %w", from, to, err)
			}
			if err := s.World.Bcast(wire.Bytes(&result.Sample), from); err != nil {
				return err
			}
			if result.Route, err = broadcastName(s.World, result.Route, from); err != nil {
				return err
			}
			s.add(result)
		}
	}
	return nil
}

// rally passes a number back and forth in each of the trials, and returns the times of one way.
func (s *Session) rally(pair *comm.Comm, trials ...Trial) (samples []Sample, route string, err error) {
	w, err := openWindow[uint64](pair, Allocate, 1)
	if err != nil {
		return nil, "", err
	}
	p := &player{window: w, ball: []uint64{0}}
	for i := range trials {
		trials[i].Loop = p.play
	}
	err = steps(
		func() (err error) { samples, err = w.measure(s, lockAllEpoch, trials...); return err },
		func() error { return s.verify(pair, p.right()) },
		func() (err error) { route, err = w.route(target); return err },
		w.close,
	)
	for i := range samples {
		samples[i] = samples[i].per(2)
	}
	return samples, route, err
}

type player struct {
	window[uint64]
	ball   []uint64 // the number of the round
	missed bool
}

func (p *player) right() bool { return p.ball[0] > 0 && !p.missed }

func (p *player) play(n int) error {
	serves := p.Rank() == origin
	for range n {
		p.ball[0]++
		if serves {
			if err := p.hit(target); err != nil {
				return err
			}
		}
		if err := p.WaitNotify(context.Background(), 0, int(p.ball[0])); err != nil {
			return err
		}
		p.missed = p.missed || p.memory[0] != p.ball[0]
		if !serves {
			if err := p.hit(origin); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *player) hit(rank int) error {
	if err := osc.PutNotify(p.Window, p.ball, rank, 0, 0); err != nil {
		return err
	}
	return p.FlushLocal(rank)
}
