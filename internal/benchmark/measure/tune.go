package measure

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/kernel"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/osc"
)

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
		before, err := coreShare(pair)
		if err != nil {
			return err
		}
		for _, setting := range []struct {
			name string
			tune func(*comm.Comm) (Advice, error)
		}{
			{"STREAM_CUTOFF", func(pair *comm.Comm) (Advice, error) { return s.tuneStreaming(pair, sizes) }},
			{"SPIN", s.tuneSpin},
			{"ADOPT_COST", s.tuneAdoption},
		} {
			advice, err := setting.tune(pair)
			if err != nil {
				return err
			}
			after, err := coreShare(pair)
			if err != nil {
				return err
			}
			s.advise(setting.name, advice.given(min(before, after)))
			before = after
		}
		return nil
	})
}

// coreShare has all ranks compute at once, and returns the least share of that time for which one ran.
func coreShare(c *comm.Comm) (float64, error) {
	const length = 40 * time.Millisecond // many of the scheduler's slices
	if err := c.Barrier(); err != nil {
		return 0, err
	}
	var before, after unix.Timespec
	start := time.Now()
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before)
	compute(length)
	if err := cmp.Or(err, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after)); err != nil {
		return 0, err
	}
	return reduce(c, float64(after.Nano()-before.Nano())/float64(time.Since(start)), atomics.Min)
}

func (s *Session) advise(setting string, a Advice) {
	if a.Name = settings.Prefix + setting; s.Advised != nil {
		s.Advised(a)
	}
}

func unmeasured(reason string, values ...any) Advice {
	return Advice{Reason: fmt.Sprintf(reason, values...)}
}

// originRoute returns the origin's route to the target, on both ranks.
func originRoute(pair *comm.Comm, w *osc.Window) (string, error) {
	route, err := w.Route(target)
	if err == nil {
		err = broadcast(pair, &route, origin)
	}
	return route.Name, err
}

func (s *Session) tuneStreaming(pair *comm.Comm, sizes []int) (Advice, error) {
	present := arch.StreamCutoff()
	defer arch.SetStreamCutoff(present)
	w, err := openWindow[uint64](pair, Allocate, (sizes[len(sizes)-1]+7)/8)
	if err != nil {
		return Advice{}, err
	}
	route, err := originRoute(pair, w.Window)
	if err != nil {
		return Advice{}, err
	}
	if route != settings.Shm.String() || kernel.Find("stream") == 0 {
		return unmeasured("copies do not stream on the %s route with %s kernels", route, arch.Name()), w.close()
	}
	buffer := make([]uint64, len(w.memory))
	var times []copyTimes
	for _, size := range sizes {
		t := transfer{window: w, op: Put, sync: Flush, size: size, slots: 1}
		samples, err := s.timeTransfer(t, buffer,
			Trial{Name: CachedPut, Prepare: func() { arch.SetStreamCutoff(math.MaxInt) }},
			Trial{Name: StreamedPut, Prepare: func() { arch.SetStreamCutoff(1) }})
		if err != nil {
			return Advice{}, fmt.Errorf("put of %d bytes: %w", size, err)
		}
		for i, name := range []string{CachedPut, StreamedPut} {
			s.add(Result{Name: name, Bytes: size, Sample: samples[i]}.withRate(samples[i], size))
		}
		times = append(times, copyTimes{size, samples[0].Batches, samples[1].Batches})
	}
	return adviseCutoff(present, times), w.close()
}

func (s *Session) tuneSpin(pair *comm.Comm) (Advice, error) {
	present := wait.Spin()
	defer wait.SetSpin(present)
	least, err := reduce(pair, int64(present), atomics.Min)
	if err != nil || least == 0 {
		return unmeasured("waits do not spin: the ranks share cores, or the setting is 0"), err
	}
	trips, err := s.pingPong(pair,
		Trial{Name: spinningPut, Prepare: func() { wait.SetSpin(max(present, time.Millisecond)) }},
		Trial{Name: sleepingPut, Prepare: func() { wait.SetSpin(0) }})
	if err != nil {
		return Advice{}, err
	}
	for i, name := range []string{spinningPut, sleepingPut} {
		s.add(Result{Name: name, Bytes: 8, Sample: trips[i].per(2)})
	}
	return adviseSpin(present, trips[0].Batches, trips[1].Batches), nil
}

// tuneAdoption times windows of two sizes, with and without adoption, all in turns.
func (s *Session) tuneAdoption(pair *comm.Comm) (Advice, error) {
	var trials []Trial
	var lives []*windowLife
	for _, size := range adoptedSizes {
		l := &windowLife{pair: pair}
		if pair.Rank() == target {
			l.memory = make([]uint64, size/8)
			fillWords(l.memory)
		}
		lives, trials = append(lives, l), append(trials, l.trial(plainLife, osc.AdoptNever), l.trial(adoptedLife, osc.AdoptAlways))
	}
	// notAdopted tells both ranks of a route other than shm that an adopted window has had.
	notAdopted := func() (route string, err error) {
		route = cmp.Or(lives[0].otherRoute, lives[1].otherRoute)
		err = broadcast(pair, &route, origin)
		return route, err
	}
	if _, err := trials[1].Run(pair, 1); err != nil {
		return Advice{}, err
	}
	if route, err := notAdopted(); err != nil || route != "" {
		return unmeasured("memory is not adopted here; it is reached by %s", route), err
	}
	samples, err := s.measure(pair, trials...)
	if err == nil {
		err = s.verify(pair, patterned(lives[0].memory, 0, 1) && patterned(lives[1].memory, 0, 1))
	}
	if err != nil {
		return Advice{}, fmt.Errorf("adoption: %w", err)
	}
	if route, err := notAdopted(); err != nil || route != "" {
		return unmeasured("memory was not adopted every time; it was also reached by %s", route), err
	}
	for i, size := range adoptedSizes {
		samples[2*i+1].Route = settings.Shm.String()
		s.add(Result{Name: plainLife, Bytes: size, Sample: samples[2*i]})
		s.add(Result{Name: adoptedLife, Bytes: size, Sample: samples[2*i+1]})
	}
	mebibytes := float64(adoptedSizes[1]-adoptedSizes[0]) / (1 << 20)
	costs := make([]float64, len(samples[0].Batches))
	for i := range costs {
		small, large := samples[1].Batches[i]-samples[0].Batches[i], samples[3].Batches[i]-samples[2].Batches[i]
		costs[i] = (large - small) / mebibytes
	}
	return adviseAdoptCost(node.Running().Settings.AdoptCost, costs), nil
}

// A windowLife makes and frees windows over the target's memory.
type windowLife struct {
	pair       *comm.Comm
	memory     []uint64
	otherRoute string // than shm, to a window that should have been adopted
}

func (l *windowLife) trial(name string, policy osc.Adoption) Trial {
	return Trial{Name: name, Loop: func(n int) error {
		for range n {
			w, err := osc.Create(l.pair, l.memory, osc.WithAdoption(policy))
			if err != nil {
				return err
			}
			if policy == osc.AdoptAlways && l.pair.Rank() == origin {
				route, err := w.Route(target)
				if err != nil {
					return err
				}
				if route.Name != settings.Shm.String() {
					l.otherRoute = route.Name
				}
			}
			if err := w.Free(); err != nil {
				return err
			}
		}
		return nil
	}}
}
