package measure

import (
	"slices"
	"testing"
	"time"
)

// Only lower bounds are asserted, which no load on the machine can break.
func TestMedianTakesTheSlowerRankAndFillsItsBatches(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		const step = 100 * time.Microsecond
		var counts, singles []int
		samples, err := Median(s.World, 10*step, []Trial{
			{Loop: func(n int) error {
				counts = append(counts, n)
				compute(time.Duration(n*s.World.Rank()) * step)
				return nil
			}},
			{Single: true, Loop: func(n int) error { singles = append(singles, n); return nil }},
		})
		must(t, err)
		timed, sample := counts[len(counts)-batches:], samples[0]
		if n := timed[0]; slices.Max(timed) != n || slices.Min(timed) != n || sample.Iterations != batches*n || n > 16 {
			t.Errorf("batches of %v gave %+v", counts, sample)
		}
		if sample.Min < float64(step) || sample.Min > sample.Nanoseconds || sample.Nanoseconds > sample.Max {
			t.Errorf("steps of %v on one rank gave %+v", step, sample)
		}
		if !slices.Equal(singles, slices.Repeat([]int{1}, 1+batches)) || samples[1].Iterations != batches {
			t.Errorf("single batches of %v gave %+v", singles, samples[1])
		}
	})
}

func TestOneStallDoesNotEndCalibration(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		const least = time.Millisecond
		calls := 0
		stallsOnce := Trial{Loop: func(n int) error {
			if calls++; calls == 2 || n >= 64 { // the first call only warms up
				compute(least)
			}
			return nil
		}}
		_, err := stallsOnce.calibrate(s.World, least)
		must(t, err)
		if calls <= 2 {
			t.Errorf("calibration ended with the stall, after %d batches", calls)
		}
	})
}
