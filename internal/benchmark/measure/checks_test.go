package measure

import (
	"errors"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// twice is the cheapest Meter.
func twice(c *comm.Comm, _ time.Duration, trials []Trial) ([]Sample, error) {
	for _, t := range trials {
		t.Prepare = nil
		if _, err := t.Run(c, 2); err != nil {
			return nil, err
		}
	}
	return make([]Sample, len(trials)), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantWrongData(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, ErrWrongData) {
		t.Errorf("%s: got %v, want wrong data", what, err)
	}
}

func inTwoRanks(t *testing.T, body func(*testing.T, *Session), options ...ranks.Option) {
	t.Helper()
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) { body(t, &Session{World: world, Meter: twice}) }, options...)
}

func TestEveryCellNoticesWrongData(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		r, err := openRig(s.World, Allocate, make([]uint64, cellWindow/8))
		must(t, err)
		for _, c := range cells {
			idle, scribbled := c, c
			switch {
			case c.bytes == 1<<20:
				idle.loop = lives(0)
			case c.ownLife:
				idle.loop = func(r *rig, _ int) error { clear(r.buffer[:r.words]); return nil }
			default:
				idle.loop = func(*rig, int) error { return nil }
			}
			_, err = s.runCell(r, idle)
			wantWrongData(t, c.name+" without its operations", err)

			scribbled.check = func(r *rig, n int) bool {
				if !c.check(r, n) {
					t.Errorf("%s is wrong before the damage", c.name)
				}
				if owner := map[bool]int{true: origin, false: target}[c.gets]; r.rank == owner {
					r.memory[r.words-1]++ // in a layout, this is a gap
					r.buffer[r.words-1]++
				}
				return c.check(r, n)
			}
			_, err = s.runCell(r, scribbled)
			wantWrongData(t, c.name+" with its last word changed", err)
		}
	})
}

func TestEveryShapeNoticesWrongData(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		r, err := openShapeRig(s.World, Dynamic, make([]float64, shapeWords))
		must(t, err)
		for _, c := range shapes {
			_, err = s.runShape(r, c)
			must(t, err)
			if c.effect == checksItself || c.epoch == noEpoch {
				continue
			}
			c.step = func(*shapeRig) error { return nil }
			_, err = s.runShape(r, c)
			wantWrongData(t, c.name+" without its operations", err)
		}
	})
}

func TestLifeNoticesAPutThatTheOwnerLacks(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		forgetful := cell{name: "life", bytes: 64, both: true, ownLife: true, loop: lives(1), check: func(r *rig, n int) bool {
			r.buffer[0] = word(0)
			return r.keptPut(n)
		}}
		wantWrongData(t, "create", s.runCells(s.World, []Flavor{Create}, []cell{forgetful}, make([]uint64, cellWindow/8)))
	})
}

func TestSweepNoticesWrongData(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		const slots = 3
		w, err := openWindow[uint64](s.World, Allocate, slots)
		must(t, err)
		buffer := make([]uint64, slots)
		for _, op := range Operations {
			for _, damage := range []uint64{0, 1} {
				s.Meter = func(c *comm.Comm, _ time.Duration, trials []Trial) ([]Sample, error) {
					samples, err := twice(c, 0, trials)
					if op == Get && c.Rank() == origin {
						buffer[slots-1] += damage
					} else if op != Get && c.Rank() == target {
						w.memory[slots-1] += damage
					}
					return samples, err
				}
				_, err := s.timeTransfer(transfer{window: w, op: op, sync: Flush, size: 8, slots: slots}, buffer, Trial{})
				if damage == 0 {
					must(t, err)
				} else {
					wantWrongData(t, string(op), err)
				}
			}
		}
	})
}

func TestScaleNoticesALostUpdate(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		for _, p := range patterns {
			lossy := p
			lossy.loop = func(c *counter, n int) error { return p.loop(c, n-1) }
			wantWrongData(t, p.name, s.runPattern(s.World, Allocate, lossy))
		}
	})
}

func TestPingPongNoticesAWrongNumber(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		w, err := openWindow[uint64](s.World, Allocate, 1)
		must(t, err)
		p := &exchange{window: w, round: []uint64{0}}
		must(t, w.inside(lockAllEpoch, func() error {
			if w.Rank() == origin {
				return osc.PutNotify(w.Window, []uint64{2}, target, 0, 0)
			}
			return p.roundTrips(1)
		}))
		if w.Rank() == target && p.right() {
			t.Error("2 passed for the first round")
		}
	})
}

func TestTCPNoticesWrongData(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		w, err := openWindow[uint64](s.World, Allocate, 1)
		must(t, err)
		conn, err := connect(s.World)
		must(t, err)
		l, idle := link{window: w, conn: conn}, func(link, int) error { return nil }
		must(t, s.compareWithBare("both", 8, l, link.puts, link.stream))
		wantWrongData(t, "no puts", s.compareWithBare("", 8, l, idle, link.stream))
		wantWrongData(t, "no stream", s.compareWithBare("", 8, l, link.puts, idle))
	}, ranks.Env("SHMRMA_ROUTES=tcp", "SHMRMA_INTERFACE=lo"))
}

func TestLoopsOfTheOriginDoNotAllocate(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		s.Meter = func(c *comm.Comm, _ time.Duration, trials []Trial) ([]Sample, error) {
			if loop := trials[0].Loop; loop != nil {
				if allocations := testing.AllocsPerRun(50, func() { must(t, loop(1)) }); allocations != 0 {
					t.Errorf("%s allocates %v times", trials[0].Name, allocations)
				}
			}
			return make([]Sample, 1), c.Barrier()
		}
		must(t, s.Cells([]Flavor{Allocate}, []string{"put_8B", "get_4KiB", "acc_8B", "acc_4KiB", "fetch_add", "cas", "put_vector_1024", "lock_put_unlock"}))
	})
}
