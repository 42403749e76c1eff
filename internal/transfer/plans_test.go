package transfer

import (
	"testing"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
)

func TestAccumulateTakesTheStripesOfItsBlocksOrOfItsSpan(t *testing.T) {
	const granule = 1 << arena.StripeShift
	for _, row := range []struct {
		base, count, stride int
		want                arena.StripeSet
	}{
		{granule, 3, 4 * granule, 1<<1 | 1<<5 | 1<<9},
		{10*granule - 8, 2, -7 * granule, 3<<9 | 3<<2}, // each block lies in two
		{granule, 64, granule / 16, 15 << 1},
	} {
		vector, err := layout.HVector(row.count, 2, row.stride, layout.Of(element.Float64))
		if err != nil {
			t.Fatal(err)
		}
		x := Transfer{Target: Data{Base: uintptr(row.base), Count: 1, Type: vector}}
		x.Target.Shape, _ = vector.Measure(1)
		if got := x.stripes(); got != row.want {
			t.Errorf("%+v: got the stripes %b, want %b", row, got, row.want)
		}
	}
}
