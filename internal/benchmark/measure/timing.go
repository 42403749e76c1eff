package measure

import (
	"slices"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/tally"
	"github.com/shmrma/shmrma/osc"
)

const (
	batches = 9
	// attempts bounds how often trials start again because their route has changed.
	attempts = 4
)

// A Trial is this rank's part in something to time.
type Trial struct {
	Name    string
	Loop    func(n int) error // n iterations; nil if this rank has no part
	Prepare func()            // before each batch, untimed; may be nil
	Single  bool              // an iteration needs a Prepare of its own

	// ask queries the window. It is nil unless each iteration of this rank reaches another's memory.
	ask func() (osc.Route, error)
	// ownWindows says that each iteration makes its window, so that a change of route is part of it.
	ownWindows bool
}

// A Sample gives the nanoseconds of one iteration: the median batch, the fastest and the slowest.
type Sample struct {
	Nanoseconds, Min, Max float64
	Batches               []float64 // in the order in which they ran
	Iterations            int       // in those batches together

	Route  string // that the batches took, such as "shm", or "cma+shm" for both; empty if they moved no data
	Reason string // why it is no better one, if it is known
}

func summarise(times []float64, iterations int) Sample {
	sorted := slices.Sorted(slices.Values(times))
	return Sample{Nanoseconds: sorted[len(sorted)/2], Min: sorted[0], Max: sorted[len(sorted)-1], Batches: times, Iterations: iterations}
}

// per makes an iteration of each of its equal parts.
func (s Sample) per(parts int) Sample {
	n := float64(parts)
	s.Nanoseconds, s.Min, s.Max, s.Iterations = s.Nanoseconds/n, s.Min/n, s.Max/n, s.Iterations*parts
	s.Batches = slices.Clone(s.Batches)
	for i := range s.Batches {
		s.Batches[i] /= n
	}
	return s
}

// A Meter times trials that are to be compared, and returns a sample of each.
// It is collective over c, and runs each trial at least once.
type Meter func(c *comm.Comm, least time.Duration, trials []Trial) ([]Sample, error)

// A Batch is the outcome of some iterations on all ranks.
type Batch struct {
	Iterations int
	Elapsed    time.Duration // on the slowest rank
	routes     routeSet
}

// Run runs n iterations on all ranks of c.
func (t Trial) Run(c *comm.Comm, n int) (Batch, error) {
	tally.TakeRoutes()
	if err := c.Barrier(); err != nil {
		return Batch{}, err
	}
	if t.Prepare != nil {
		t.Prepare()
	}
	start := time.Now()
	if t.Loop != nil {
		if err := t.Loop(n); err != nil {
			return Batch{}, err
		}
	}
	slowest, err := reduce(c, int64(time.Since(start)), atomics.Max)
	if err != nil {
		return Batch{}, err
	}
	routes, err := t.routesTaken(tally.TakeRoutes(), n)
	if err == nil {
		routes, err = reduce(c, routes, atomics.BitOr)
	}
	return Batch{n, time.Duration(slowest), routes}, err
}

// calibrate doubles a batch until it lasts long enough twice, since one stall would end it early.
func (t Trial) calibrate(c *comm.Comm, least time.Duration) (last Batch, err error) {
	if last, err = t.Run(c, 1); err != nil || t.Single {
		return last, err
	}
	for n, long := 1, 0; long < 2; {
		if last, err = t.Run(c, n); err != nil {
			return last, err
		}
		if long++; last.Elapsed < least {
			n, long = 2*n, 0
		}
	}
	return last, nil
}

// Median is the usual [Meter]. It starts again if a route changes, as when a window is adopted.
func Median(c *comm.Comm, least time.Duration, trials []Trial) ([]Sample, error) {
	for attempt := 1; ; attempt++ {
		samples, steady, err := takeTurns(c, least, trials)
		if err != nil || steady || attempt == attempts {
			return samples, err
		}
	}
}

// takeTurns interleaves the batches of the trials, so that a drift in the machine's speed hits all alike.
func takeTurns(c *comm.Comm, least time.Duration, trials []Trial) (samples []Sample, steady bool, err error) {
	models := make([]Batch, len(trials))
	for i, t := range trials {
		if models[i], err = t.calibrate(c, least); err != nil {
			return nil, false, err
		}
	}
	times, routes := make([][]float64, len(trials)), make([]routeSet, len(trials))
	steady = true
	for range batches {
		for i, t := range trials {
			b, err := t.Run(c, models[i].Iterations)
			if err != nil {
				return nil, false, err
			}
			times[i] = append(times[i], float64(b.Elapsed)/float64(b.Iterations))
			routes[i] |= b.routes
			steady = steady && (t.ownWindows || b.routes == models[i].routes)
		}
	}
	for i, t := range trials {
		sample := summarise(times[i], batches*models[i].Iterations)
		sample.Route = routes[i].String()
		if sample.Reason, err = t.explain(routes[i]); err != nil {
			return nil, false, err
		}
		samples = append(samples, sample)
	}
	return samples, steady, nil
}

// compute keeps the core busy, outside the library.
func compute(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
	}
}
