package layout

import (
	"math"

	"github.com/shmrma/shmrma/internal/element"
)

// Of returns the predefined type of kind k, or nil for Mixed and for values
// that are no kind. A pair has the offsets and extent of its C struct, and the
// size of its packed form.
func Of(k element.Kind) *Type { return predefined[k] }

var predefined = func() (types [math.MaxUint8 + 1]*Type) {
	define := func(k element.Kind, m typeMap) {
		var c checked
		m.kind = k
		types[k] = newType(m, c.extent(m))
		types[k].predefined = true
	}
	for _, k := range []element.Kind{
		element.Int8, element.Int16, element.Int32, element.Int64, element.Int128,
		element.Uint8, element.Uint16, element.Uint32, element.Uint64, element.Bool,
		element.Float32, element.Float64, element.Float128, element.LongDouble,
	} {
		define(k, scalar(k.Size()))
	}
	for k, members := range map[element.Kind][2]element.Kind{
		element.Complex64:         {element.Float32, element.Float32},
		element.Complex128:        {element.Float64, element.Float64},
		element.Complex256:        {element.Float128, element.Float128},
		element.ComplexLongDouble: {element.LongDouble, element.LongDouble},
		element.Int16Int32:        {element.Int16, element.Int32},
		element.Int32Int32:        {element.Int32, element.Int32},
		element.Int64Int32:        {element.Int64, element.Int32},
		element.Float32Int32:      {element.Float32, element.Int32},
		element.Float64Int32:      {element.Float64, element.Int32},
		element.LongDoubleInt32:   {element.LongDouble, element.Int32},
		element.Float32Float32:    {element.Float32, element.Float32},
		element.Float64Float64:    {element.Float64, element.Float64},
		element.Int64Int64:        {element.Int64, element.Int64},
	} {
		define(k, pairOf(members[0].Size(), members[1].Size()))
	}
	return types
}()

// scalar returns a number that is aligned to its size, as all are on amd64 and arm64.
func scalar(size int) typeMap {
	return typeMap{root: loop{Run: Run{Block: size, Count: 1}}, size: size, data: interval{0, size}, align: size}
}

// pairOf returns a C struct of two scalars with the given sizes.
func pairOf(first, second int) typeMap {
	var c checked
	members := [...]typeMap{scalar(first), c.shift(scalar(second), max(first, second))}
	return c.join(len(members), func(i int) typeMap { return members[i] })
}
