// Package measure times the operations of package osc between real processes,
// and checks the data that they moved. Every measurement is collective.
package measure

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
)

// The ranks of a pair.
const origin, target = 0, 1

// ErrWrongData reports that memory did not hold what the timed operations must have left in it.
var ErrWrongData = errors.New("wrong data")

// A Session is one rank's part in a run. Rank 0 gets all results and advice.
type Session struct {
	World *comm.Comm
	Batch time.Duration // the least time of one batch
	Meter Meter         // nil means Median

	// SideBySide times each cell on all flavors before the next, with all their windows open.
	// Otherwise one flavor follows another.
	SideBySide bool

	// These are called between measurements, unless they are nil.
	Progress func(done, total int)
	Measured func(Result)
	Advised  func(Advice)

	done, total int
}

func (s *Session) expect(steps int) {
	s.done, s.total = -1, steps
	s.step()
}

func (s *Session) step() {
	if s.done++; s.Progress != nil {
		s.Progress(s.done, s.total)
	}
}

// together splits flavors into those whose windows are open at once.
func (s *Session) together(flavors []Flavor) iter.Seq[[]Flavor] {
	if s.SideBySide {
		return slices.Values([][]Flavor{flavors})
	}
	return slices.Chunk(flavors, 1)
}

func (s *Session) add(r Result) {
	if s.Measured != nil {
		s.Measured(r)
	}
	s.step()
}

func (s *Session) measure(c *comm.Comm, trials ...Trial) ([]Sample, error) {
	if s.Meter != nil {
		return s.Meter(c, s.Batch, trials)
	}
	return Median(c, s.Batch, trials)
}

// among runs body on the members, with a communicator of them alone, while the other ranks sleep.
func (s *Session) among(member bool, body func(*comm.Comm) error) error {
	color := comm.Undefined
	if member {
		color = 0
	}
	c, err := s.World.Split(color, 0)
	if err != nil || !member {
		return err
	}
	if err := body(c); err != nil {
		return err
	}
	return c.Free()
}

// inPair runs body on the first and the last rank, which launchers put farthest apart.
func (s *Session) inPair(body func(pair *comm.Comm) error) error {
	rank := s.World.Rank()
	return s.among(rank == 0 || rank == s.World.Size()-1, body)
}

// verify fails on all ranks of c unless the data is right on each.
func (s *Session) verify(c *comm.Comm, right bool) error {
	culprit := []int{-1}
	if !right {
		culprit[0] = s.World.Rank()
	}
	if err := comm.Allreduce(c, culprit, atomics.Max); err != nil || culprit[0] < 0 {
		return err
	}
	return fmt.Errorf("%w on rank %d", ErrWrongData, culprit[0])
}

// steps calls each function until one fails.
func steps(functions ...func() error) error {
	for _, f := range functions {
		if err := f(); err != nil {
			return err
		}
	}
	return nil
}
