package report

import (
	"math"
	"strconv"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

// A column is one field of the results, as programs read it.
type column struct {
	key   string
	value func(measure.Result) any
	names bool                         // it tells one result from another
	unit  string                       // in Go's benchmark format, if it is reported there
	exact func(measure.Result) float64 // of a figure, before it is rounded
}

// A number is printed without an exponent.
type number float64

func (n number) String() string { return strconv.FormatFloat(float64(n), 'f', -1, 64) }

func label(key string, value func(measure.Result) any) column {
	return column{key: key, value: value, names: true}
}

func figure(key, unit string, decimals int, value func(measure.Result) float64) column {
	scale := math.Pow10(decimals)
	return column{key: key, unit: unit, exact: value, value: func(r measure.Result) any { return number(math.Round(value(r)*scale) / scale) }}
}

var (
	flavorColumn    = label("flavor", func(r measure.Result) any { return r.Flavor })
	cellColumn      = label("cell", func(r measure.Result) any { return r.Name })
	operationColumn = label("operation", func(r measure.Result) any { return r.Name })
	syncColumn      = label("sync", func(r measure.Result) any { return r.Sync })
	bytesColumn     = label("bytes", func(r measure.Result) any { return r.Bytes })
	ranksColumn     = label("ranks", func(r measure.Result) any { return r.Ranks })
	fromColumn      = label("from", func(r measure.Result) any { return r.From })
	toColumn        = label("to", func(r measure.Result) any { return r.To })
	routeColumn     = column{key: "route", value: func(r measure.Result) any { return r.Route }}

	timeColumn      = figure("nanoseconds", "ns/op", 1, nanoseconds)
	minColumn       = figure("min_nanoseconds", "", 1, func(r measure.Result) float64 { return r.Min })
	maxColumn       = figure("max_nanoseconds", "", 1, func(r measure.Result) float64 { return r.Max })
	bandwidthColumn = figure("megabytes_per_second", "MB/s", 2, millions)
	rateColumn      = figure("operations_per_second", "ops/s", 0, func(r measure.Result) float64 { return r.Rate })
	bareColumn      = figure("bare_nanoseconds", "bare-ns/op", 1, func(r measure.Result) float64 { return r.Reference })
	ratioColumn     = figure("ratio", "times-bare", 3, ratio)
)

func nanoseconds(r measure.Result) float64 { return r.Nanoseconds }

func millions(r measure.Result) float64 { return r.Rate / 1e6 }

func ratio(r measure.Result) float64 { return r.Nanoseconds / r.Reference }
