package measure

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// around returns batches that lie evenly within a factor of spread on each side of a time.
func around(time, spread float64) []float64 {
	times := make([]float64, batches)
	for i := range times {
		times[i] = time * math.Pow(spread, float64(2*i)/(batches-1)-1)
	}
	return times
}

func quiet(time float64) []float64 { return around(time, 1.02) }

// wantAdvice takes a new value, or else words of the reason for keeping the setting.
func wantAdvice(t *testing.T, what any, a Advice, want string) {
	t.Helper()
	if value, changes := strings.CutPrefix(want, "="); changes && (a.Value != value || a.Kept != "") ||
		!changes && (a.Value != "" || a.Kept == "" || !strings.Contains(a.Reason, want)) {
		t.Errorf("%v: got %+v, want %s", what, a, want)
	}
}

func TestCutoffMovesOnlyBetweenMeasuredSizes(t *testing.T) {
	// A letter for each size from 1 MiB, doubling, says how streaming does there.
	streamed := map[rune][]float64{
		'C': quiet(800), 'S': quiet(50), // cached or streamed copies win
		'=': quiet(100), 's': quiet(93), 'c': quiet(107), // within the margin
		'?': around(80, 3), // the median wins, but not the batches
	}
	for _, test := range []struct {
		sizes   string
		present int // MiB
		want    string
	}{
		{"C", 16, "both sides"}, {"S", 16, "both sides"}, {"C", 1, "both sides"},
		{"CCC", 16, "both sides"}, {"CSS", 16, "both sides"},
		{"CCSSSS", 16, "=4MiB"}, {"C=SSSS", 11, "=4MiB"}, {"CCSS==", 16, "=4MiB"}, {"C?SSSS", 16, "=4MiB"},
		{"CCCCCS", 4, "=32MiB"}, {"CCCC==", 3, "=16MiB"},
		{"CCCCSS", 16, "no size shows"}, {"CCCCSS", 11, "no size shows"}, {"CCssSS", 16, "no size shows"},
		{"CCccSS", 4, "no size shows"}, {"======", 4, "no size shows"}, {"CCC?SS", 16, "too noisy to tell at 1 of 6"},
		{"CCCCCC", 16, "largest size"}, {"SSSSSS", 16, "smallest size"},
		{"SCCSSS", 16, "no one cut-off"}, {"CCSSSC", 16, "no one cut-off"}, {"CSCCCS", 4, "no one cut-off"},
		{"??????", 16, "too noisy"}, {"??SSSS", 16, "too noisy"},
	} {
		var times []copyTimes
		for i, letter := range test.sizes {
			times = append(times, copyTimes{1 << (20 + i), quiet(100), streamed[letter]})
		}
		wantAdvice(t, test, adviseCutoff(test.present<<20, times), test.want)
	}
}

func TestSpinGrowsOnlyIfSleepersOutlastIt(t *testing.T) {
	for what, test := range map[string]struct {
		spinning, sleeping []float64
		want               string
	}{
		"slow to wake":      {quiet(200), quiet(400e3), "=800us"},
		"quick to wake":     {quiet(200), quiet(20e3), "outlasts"},
		"one stall":         {quiet(200), append(quiet(20e3)[1:], 9e6), "outlasts"},
		"within the margin": {quiet(200), quiet(260e3), "too close"},
		"unsteady":          {quiet(200), around(900e3, 3), "too noisy"},
		"a slow link":       {quiet(390e3), quiet(400e3), "not clearly faster"},
	} {
		wantAdvice(t, what, adviseSpin(250*time.Microsecond, test.spinning, test.sleeping), test.want)
	}
}

func TestAdoptCostChangesOnlyOutsideItsInterval(t *testing.T) {
	for what, test := range map[string]struct {
		costs []float64
		want  string
	}{
		"cheaper":           {quiet(700e3), "=700us"},
		"dearer":            {quiet(9e6), "=9000us"},
		"one stall":         {append(quiet(700e3)[:batches-1], 90e6), "=700us"},
		"within the margin": {quiet(2.8e6), "agrees"},
		"unsteady":          {around(700e3, 2), "too noisy"},
		"below zero":        {quiet(-700e3), "too noisy"},
	} {
		wantAdvice(t, what, adviseAdoptCost(3*time.Millisecond, test.costs), test.want)
	}
}

func TestASteadyLoadChangesNothing(t *testing.T) {
	dearer := adviseAdoptCost(3*time.Millisecond, quiet(9e6))
	wantAdvice(t, "idle", dearer.given(0.99), "=9000us")
	wantAdvice(t, "busy", dearer.given(0.33), "too noisy to tell: a rank had only 33%")
}

// The samples are seeded, so that the test has one outcome.
func TestNoiseAloneSeldomChangesASetting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	changes, runs := 0, 0
	for _, sigma := range []float64{0.01, 0.05, 0.2, 1} {
		draw := func(time float64) (times []float64) {
			for range batches {
				times = append(times, time*math.Exp(sigma*random.NormFloat64()))
			}
			return times
		}
		for range 25 {
			var times []copyTimes
			for shift := 22; shift < 26; shift++ {
				times = append(times, copyTimes{1 << shift, draw(100), draw(100)})
			}
			for _, a := range []Advice{
				adviseCutoff(16<<20, times), adviseSpin(250*time.Microsecond, draw(200), draw(250e3)), adviseAdoptCost(3*time.Millisecond, draw(3e6)),
			} {
				if runs++; a.Value != "" {
					changes++
				}
			}
		}
	}
	if float64(changes) > significance*float64(runs) {
		t.Errorf("%d of %d settings were changed", changes, runs)
	}
}
