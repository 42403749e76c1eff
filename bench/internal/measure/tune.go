package measure

import (
	"fmt"
	"math"
	"time"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/bench/internal/choice"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/kernel"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/osc"
)

// Advice is the value that a setting should have on this machine.
type Advice struct {
	Name   string `json:"name"`
	Value  string `json:"value,omitempty"` // empty if it could not be measured
	Reason string `json:"reason"`
}

// The names of the results of Tune.
const (
	CachedPut   = "put_cached"
	StreamedPut = "put_streamed"
	spinningPut = "notify_spinning"
	sleepingPut = "notify_sleeping"
	plainLife   = "open_close"
	adoptedLife = "open_close_adopted"
)

var adoptedSizes = []int{1 << 20, 17 << 20}

// Tune measures both sides of each cut-off, and gives Advice. It tries streaming at the given sizes.
func (s *Session) Tune(sizes []int) error {
	s.expect(2 * (len(sizes) + 1 + len(adoptedSizes)))
	return s.inPair(func(pair *comm.Comm) error {
		return steps(
			func() error { return s.tuneStreaming(pair, sizes) },
			func() error { return s.tuneSpin(pair) },
			func() error { return s.tuneAdoption(pair) },
		)
	})
}

func (s *Session) advise(name, value, reason string, values ...any) {
	s.Advice = append(s.Advice, Advice{settings.Prefix + name, value, fmt.Sprintf(reason, values...)})
}

func (s *Session) tuneStreaming(pair *comm.Comm, sizes []int) error {
	before := arch.StreamCutoff()
	defer arch.SetStreamCutoff(before)
	w, err := openWindow[uint64](pair, Allocate, (sizes[len(sizes)-1]+7)/8)
	if err != nil {
		return err
	}
	route, err := w.route(target)
	if err == nil {
		route, err = broadcastName(pair, route, origin)
	}
	if err != nil {
		return err
	}
	if route != settings.Shm.String() || kernel.Find("stream") == 0 {
		s.advise("STREAM_CUTOFF", "", "copies do not stream on the %s route with %s kernels", route, arch.Name())
		return w.close()
	}
	buffer := make([]uint64, len(w.memory))
	var cached, streamed []float64
	for _, size := range sizes {
		t := transfer{window: w, op: Put, sync: Flush, size: size, slots: 1}
		samples, err := s.timeTransfer(t, buffer,
			Trial{Name: CachedPut, Prepare: func() { arch.SetStreamCutoff(math.MaxInt) }},
			Trial{Name: StreamedPut, Prepare: func() { arch.SetStreamCutoff(1) }})
		if err != nil {
			return fmt.Errorf("put of %d bytes: %w", size, err)
		}
		for i, name := range []string{CachedPut, StreamedPut} {
			s.add(Result{Name: name, Bytes: size, Route: route, Sample: samples[i], Rate: samples[i].rate(size)})
		}
		cached, streamed = append(cached, samples[0].Nanoseconds), append(streamed, samples[1].Nanoseconds)
	}
	if i := crossover(cached, streamed); i < len(sizes) {
		s.advise("STREAM_CUTOFF", choice.Bytes(sizes[i]), "streaming pays from this size up; the setting was %s", choice.Bytes(before))
	} else {
		s.advise("STREAM_CUTOFF", choice.Bytes(2*sizes[i-1]), "streaming did not pay up to half this size; the setting was %s", choice.Bytes(before))
	}
	return w.close()
}

// crossover returns the index from which the second series should replace the first.
// It weighs all ratios, so that one noisy point does not decide.
func crossover(first, second []float64) int {
	best, gain, bestGain := len(first), 0.0, 0.0
	for i := len(first) - 1; i >= 0; i-- {
		if gain += math.Log(first[i] / second[i]); gain > bestGain {
			best, bestGain = i, gain
		}
	}
	return best
}

func (s *Session) tuneSpin(pair *comm.Comm) error {
	before := wait.Spin()
	defer wait.SetSpin(before)
	least, err := reduce(pair, int64(before), atomics.Min)
	if err != nil {
		return err
	}
	if least == 0 {
		s.advise("SPIN", "", "waits do not spin: the ranks share cores, or the setting is 0")
		return nil
	}
	samples, route, err := s.rally(pair,
		Trial{Name: spinningPut, Prepare: func() { wait.SetSpin(time.Millisecond) }},
		Trial{Name: sleepingPut, Prepare: func() { wait.SetSpin(0) }})
	if err != nil {
		return err
	}
	for i, name := range []string{spinningPut, sleepingPut} {
		s.add(Result{Name: name, Bytes: 8, Route: route, Sample: samples[i]})
	}
	s.advise("SPIN", microseconds(2*samples[1].Max), "the slowest round trip of two ranks that sleep; with less, they could keep each other asleep")
	return nil
}

func microseconds(nanoseconds float64) string {
	return fmt.Sprintf("%.0fus", max(1, math.Ceil(nanoseconds/1e3)))
}

func (s *Session) tuneAdoption(pair *comm.Comm) error {
	var costs []float64
	for _, size := range adoptedSizes {
		var memory []uint64
		if pair.Rank() == target {
			memory = make([]uint64, size/8)
			fillWords(memory)
		}
		route, err := adoptedRoute(pair, memory)
		if err != nil {
			return err
		}
		if route != settings.Shm.String() {
			s.advise("ADOPT_COST", "", "memory is not adopted here; it is reached by %s", route)
			return nil
		}
		samples, err := s.measure(pair, lifeTrial(plainLife, pair, memory, osc.AdoptNever), lifeTrial(adoptedLife, pair, memory, osc.AdoptAlways))
		if err == nil {
			err = s.verify(pair, patterned(memory, 0, 1))
		}
		if err != nil {
			return fmt.Errorf("adoption of %d bytes: %w", size, err)
		}
		s.add(Result{Name: plainLife, Bytes: size, Sample: samples[0]})
		s.add(Result{Name: adoptedLife, Bytes: size, Route: route, Sample: samples[1]})
		costs = append(costs, samples[1].Nanoseconds-samples[0].Nanoseconds)
	}
	mebibytes := float64(adoptedSizes[1]-adoptedSizes[0]) / (1 << 20)
	s.advise("ADOPT_COST", microseconds((costs[1]-costs[0])/mebibytes), "adopting and releasing one more MiB that has been written to")
	return nil
}

// adoptedRoute returns, on both ranks, the origin's route to memory that asks to be adopted.
func adoptedRoute(pair *comm.Comm, memory []uint64) (string, error) {
	w, err := osc.Create(pair, memory, osc.WithAdoption(osc.AdoptAlways))
	if err != nil {
		return "", err
	}
	route, err := w.Route(target)
	if err == nil {
		route.Name, err = broadcastName(pair, route.Name, origin)
	}
	if err != nil {
		return "", err
	}
	return route.Name, w.Free()
}

func lifeTrial(name string, pair *comm.Comm, memory []uint64, policy osc.Adoption) Trial {
	return Trial{Name: name, Loop: func(n int) error {
		for range n {
			w, err := osc.Create(pair, memory, osc.WithAdoption(policy))
			if err != nil {
				return err
			}
			if err := w.Free(); err != nil {
				return err
			}
		}
		return nil
	}}
}
