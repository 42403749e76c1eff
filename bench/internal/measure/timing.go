package measure

import (
	"slices"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
)

const batches, singleBatches = 9, 3

// A Trial is this rank's part in something to time.
type Trial struct {
	Name    string
	Loop    func(n int) error // n iterations; nil if this rank has no part
	Prepare func()            // before each batch, untimed; may be nil
	Single  bool              // an iteration needs a Prepare of its own
}

// A Sample gives the nanoseconds of one iteration: the median batch, the fastest and the slowest.
type Sample struct {
	Nanoseconds, Min, Max float64
	Iterations            int // in those batches together
}

func (s Sample) per(parts int) Sample {
	n := float64(parts)
	return Sample{s.Nanoseconds / n, s.Min / n, s.Max / n, s.Iterations * parts}
}

// rate returns the amount per second, given that of one iteration.
func (s Sample) rate(amount int) float64 { return float64(amount) / s.Nanoseconds * 1e9 }

// A Meter times trials that are to be compared, and returns a sample of each.
// It is collective over c, and runs each trial at least once.
type Meter func(c *comm.Comm, least time.Duration, trials []Trial) ([]Sample, error)

// Batch runs n iterations on all ranks of c, and returns the time of the slowest.
func (t Trial) Batch(c *comm.Comm, n int) (time.Duration, error) {
	if err := c.Barrier(); err != nil {
		return 0, err
	}
	if t.Prepare != nil {
		t.Prepare()
	}
	start := time.Now()
	if t.Loop != nil {
		if err := t.Loop(n); err != nil {
			return 0, err
		}
	}
	slowest, err := reduce(c, int64(time.Since(start)), atomics.Max)
	return time.Duration(slowest), err
}

// calibrate doubles a batch until it lasts long enough twice, since one stall would end it early.
func (t Trial) calibrate(c *comm.Comm, least time.Duration) (n int, err error) {
	if _, err := t.Batch(c, 1); err != nil || t.Single {
		return 1, err
	}
	n = 1
	for long := 0; long < 2; {
		elapsed, err := t.Batch(c, n)
		if err != nil {
			return 0, err
		}
		if long++; elapsed < least {
			n, long = 2*n, 0
		}
	}
	return n, nil
}

// Median is the usual [Meter]. The trials take turns, so that a drift in the machine's speed hits all alike.
func Median(c *comm.Comm, least time.Duration, trials []Trial) ([]Sample, error) {
	counts := make([]int, len(trials))
	for i, t := range trials {
		var err error
		if counts[i], err = t.calibrate(c, least); err != nil {
			return nil, err
		}
	}
	times := make([][]float64, len(trials))
	for round := range batches {
		for i, t := range trials {
			if t.Single && round >= singleBatches {
				continue
			}
			elapsed, err := t.Batch(c, counts[i])
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], float64(elapsed)/float64(counts[i]))
		}
	}
	samples := make([]Sample, len(trials))
	for i, t := range times {
		slices.Sort(t)
		samples[i] = Sample{t[len(t)/2], t[0], t[len(t)-1], counts[i] * len(t)}
	}
	return samples, nil
}

// compute keeps the core busy, outside the library.
func compute(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
	}
}
