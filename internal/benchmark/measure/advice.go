package measure

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"golang.org/x/perf/benchmath"

	"github.com/shmrma/shmrma/internal/benchmark/choice"
)

// Advice is what the measurements say about a setting. With neither Value nor Kept, it could not be measured.
type Advice struct {
	Name   string `json:"name"`
	Value  string `json:"value,omitempty"` // the new value, if the data support a change
	Kept   string `json:"kept,omitempty"`  // the present value, if they do not
	Reason string `json:"reason"`

	replaces string // the present value, beside a Value
}

func change(from, to, reason string) Advice {
	return Advice{Value: to, Reason: reason + "; it was " + from, replaces: from}
}

// given weighs advice by the least share of its core that a rank had. A steady
// load slows every batch alike, so no statistic of the batches would show it.
func (a Advice) given(share float64) Advice {
	busy := fmt.Sprintf("a rank had only %.0f%% of its core", 100*share)
	switch {
	case share >= leastShare:
	case a.Value != "":
		return Advice{Kept: a.replaces, Reason: tooNoisy + ": " + busy + "; run it on idle cores"}
	case a.Kept != "":
		a.Reason += "; " + busy
	}
	return a
}

const (
	margin       = 1.1  // a smaller ratio is not worth a change
	significance = 0.01 // of the Mann-Whitney test
	confidence   = 0.95 // of the interval around a median
	widest       = 1.25 // ratio of that interval's ends on a quiet machine
	leastShare   = 0.9  // of its core, that a rank gets there

	tooNoisy = "the machine is too noisy to tell"
	tryAgain = "run it on idle cores, or with a longer --batch"
)

func newSample(batches []float64, scale float64) *benchmath.Sample {
	values := make([]float64, len(batches))
	for i, value := range batches {
		values[i] = value * scale
	}
	return benchmath.NewSample(values, &benchmath.DefaultThresholds)
}

func median(batches []float64) benchmath.Summary {
	return benchmath.AssumeNothing.Summary(newSample(batches, 1), confidence)
}

func noisy(batches []float64) bool {
	m := median(batches)
	return m.Lo <= 0 || m.Hi > widest*m.Lo
}

// beats reports whether a is significantly faster than b, even if it is slowed by the margin.
func beats(a, b []float64) bool {
	return median(a).Center*margin < median(b).Center &&
		benchmath.AssumeNothing.Compare(newSample(a, margin), newSample(b, 1)).P < significance
}

// A copyTimes is the interleaved batches of both kinds of copy, at one size.
type copyTimes struct {
	size             int
	cached, streamed []float64
}

func (c copyTimes) cachedWins() bool   { return beats(c.cached, c.streamed) }
func (c copyTimes) streamedWins() bool { return beats(c.streamed, c.cached) }

// adviseCutoff moves the cut-off across neighbouring sizes at which the other copy wins, and
// only if a further size, at which it does not, bounds the move. The sizes ascend.
func adviseCutoff(present int, times []copyTimes) Advice {
	keep := func(reason string, values ...any) Advice {
		return Advice{Kept: choice.Bytes(present), Reason: fmt.Sprintf(reason, values...)}
	}
	name := func(i int) string { return choice.Bytes(times[i].size) }
	last := len(times) - 1
	if last == 0 || present < times[0].size || present > times[last].size {
		above := 1 << bits.Len(uint(min(present, 1<<30)))
		return keep("--size needs sizes on both sides of it, such as %s:%s", choice.Bytes(max(1, above/32)), choice.Bytes(4*above))
	}
	unclear := 0
	for _, c := range times {
		if !c.cachedWins() && !c.streamedWins() && (noisy(c.cached) || noisy(c.streamed)) {
			unclear++
		}
	}
	if 3*unclear >= len(times) {
		return keep("%s at %d of %d sizes; %s", tooNoisy, unclear, len(times), tryAgain)
	}
	// Sizes stream from the index at, and should from the index to.
	at := slices.IndexFunc(times, func(c copyTimes) bool { return c.size >= present })
	to := at
	for to <= last && times[to].cachedWins() {
		to++
	}
	for to <= at && to > 0 && times[to-1].streamedWins() {
		to--
	}
	early, late := slices.IndexFunc(times[:to], copyTimes.streamedWins), slices.IndexFunc(times[to:], copyTimes.cachedWins)
	switch {
	case early >= 0 || late >= 0:
		return keep("no one cut-off fits the sizes at which each copy wins")
	case to > last:
		return keep("cached copies win up to %s, the largest size; add larger ones to --size", name(last))
	case to == at && unclear > 0:
		return keep("no size shows a gain from moving it; %s at %d of %d", tooNoisy, unclear, len(times))
	case to == at:
		return keep("no size shows a gain from moving it")
	case to == 0:
		return keep("streamed copies win down to %s, the smallest size; add smaller ones to --size", name(0))
	case to < at:
		return change(choice.Bytes(present), name(to), "streamed copies win from here, and not at "+name(to-1))
	}
	return change(choice.Bytes(present), name(to), "cached copies win up to "+name(to-1)+", and not here")
}

// adviseSpin lengthens a spin that ends before a sleeping peer can answer, since two ranks could then keep
// each other asleep. No time here would gain by a shorter one. The batches are of round trips.
func adviseSpin(present time.Duration, spinning, sleeping []float64) Advice {
	trip := median(sleeping)
	keep := Advice{Kept: microseconds(float64(present))}
	takes := "a round trip of ranks that sleep takes " + interval(trip)
	switch {
	case trip.Hi <= float64(present):
		keep.Reason = takes + ", which it outlasts"
	case noisy(sleeping) || noisy(spinning):
		keep.Reason = tooNoisy + ": " + takes + "; " + tryAgain
	case !beats(spinning, sleeping):
		keep.Reason = "spinning is not clearly faster than sleeping"
	case trip.Lo <= margin*float64(present):
		keep.Reason = takes + ", which is too close to it"
	default:
		return change(keep.Kept, microseconds(2*trip.Center), takes+", and this is twice that")
	}
	return keep
}

// adviseAdoptCost takes what one more MiB has cost in each round of batches.
func adviseAdoptCost(present time.Duration, costs []float64) Advice {
	cost := median(costs)
	keep := Advice{Kept: microseconds(float64(present))}
	takes := "adopting and releasing one more written MiB takes " + interval(cost)
	switch {
	case noisy(costs):
		keep.Reason = tooNoisy + ": " + takes + "; " + tryAgain
	case cost.Lo <= margin*float64(present) && float64(present) <= margin*cost.Hi:
		keep.Reason = takes + ", which agrees with it"
	default:
		return change(keep.Kept, microseconds(cost.Center), takes)
	}
	return keep
}

func interval(s benchmath.Summary) string {
	return fmt.Sprintf("%.1f to %.1f us", s.Lo/1e3, s.Hi/1e3)
}

func microseconds(nanoseconds float64) string {
	return fmt.Sprintf("%.0fus", math.Ceil(nanoseconds/1e3))
}
