package chart

import (
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"github.com/shmrma/shmrma/internal/benchmark/choice"
)

// An Axis is logarithmic.
type Axis struct {
	Label string
	Text  func(float64) string
}

// The usual axes. Values are in bytes, in nanoseconds, and per second.
var (
	SizeAxis      = Axis{"size", func(bytes float64) string { return choice.Bytes(int(bytes)) }}
	TimeAxis      = Axis{"time", func(t float64) string { return scaled(t, -1, timeUnits) }}
	BandwidthAxis = Axis{"bandwidth", func(r float64) string { return scaled(r, -1, []string{" B/s", " kB/s", " MB/s", " GB/s"}) }}
	RateAxis      = Axis{"operations per second, all ranks", func(r float64) string { return scaled(r, -1, []string{"", " k", " M", " G"}) }}
)

var timeUnits = []string{" ns", " µs", " ms", " s"}

// Time writes nanoseconds with three digits and a unit.
func Time(nanoseconds float64) string { return scaled(nanoseconds, 3, timeUnits) }

// scaled writes value in the unit that suits it; each is 1000 of the one before.
// With digits -1 it leaves out trailing zeros.
func scaled(value float64, digits int, units []string) string {
	for len(units) > 1 && value >= 999.5 {
		value, units = value/1000, units[1:]
	}
	if digits < 0 {
		return strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64) + units[0]
	}
	for limit := 0.9995; digits > 0 && value >= limit; limit *= 10 {
		digits--
	}
	return strconv.FormatFloat(value, 'f', digits, 64) + units[0]
}

// logarithmic widens an axis to round numbers, and labels them.
func logarithmic(axis *plot.Axis, low, high float64, text func(float64) string) {
	steps := []float64{1}
	if high/low < 50 {
		steps = []float64{1, 2, 5}
	}
	var ticks plot.ConstantTicks
	for exponent := int(math.Floor(math.Log10(low))); len(ticks) < 2 || ticks[len(ticks)-1].Value < high; {
		for _, step := range steps {
			switch value := step * math.Pow10(exponent); {
			case value <= low:
				ticks = plot.ConstantTicks{{Value: value, Label: text(value)}}
			case len(ticks) < 2 || ticks[len(ticks)-1].Value < high:
				ticks = append(ticks, plot.Tick{Value: value, Label: text(value)})
			}
		}
		exponent++
	}
	axis.Scale, axis.Tick.Marker, axis.Min, axis.Max = plot.LogScale{}, ticks, ticks[0].Value, ticks[len(ticks)-1].Value
}

// ticksAt labels each of the values.
func ticksAt(values []int, text func(float64) string) plot.ConstantTicks {
	ticks := make(plot.ConstantTicks, len(values))
	for i, value := range values {
		ticks[i] = plot.Tick{Value: float64(value), Label: text(float64(value))}
	}
	return ticks
}

// thinLabels keeps every nth label of a horizontal axis, so that no two touch.
func thinLabels(axis *plot.Axis, length vg.Length) {
	ticks := plot.ConstantTicks(slices.Clone(axis.Tick.Marker.Ticks(axis.Min, axis.Max)))
	step := 1
	for i := 0; i+step < len(ticks); i += step {
		left, right := ticks[i], ticks[i+step]
		needed := (room(axis.Tick.Label, left.Label)+room(axis.Tick.Label, right.Label))/2 + 2
		if length*vg.Length(axis.Norm(right.Value)-axis.Norm(left.Value)) < needed {
			step++
			i = -step // start again
		}
	}
	for i := range ticks {
		if i%step != 0 {
			ticks[i].Label = ""
		}
	}
	axis.Tick.Marker = ticks
}
