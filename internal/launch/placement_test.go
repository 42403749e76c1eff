package launch

import (
	"errors"
	"fmt"
	"testing"

	"github.com/shmrma/shmrma/internal/topology"
)

func TestPlacement(t *testing.T) {
	uneven := [][]topology.Core{{{12}, {13}, {14}, {15}}, {{24}}, {{36}, {37}}}
	threaded := [][]topology.Core{{{0, 2}}, {{1, 3}}}
	for _, c := range []struct {
		placement    Placement
		nodes        [][]topology.Core
		ranks, cores int
		want         string
	}{
		{Compact, uneven, 5, 1, "[[12] [13] [14] [15] [24]]"},
		{Spread, uneven, 7, 1, "[[12] [24] [36] [13] [37] [14] [15]]"},
		{Compact, uneven, 2, 2, "[[12 13] [14 15]]"},
		{Spread, threaded, 2, 1, "[[0 2] [1 3]]"},
		{Compact, threaded, 1, 2, "[[0 2 1 3]]"},
		{Compact, threaded, 3, 1, "[[0] [2] [1]]"},
		{Spread, threaded, 3, 1, "[[0] [1] [2]]"},
		{Compact, threaded, 5, 1, "[[] [] [] [] []]"},
	} {
		if got, err := c.placement.assignOn(c.nodes, c.ranks, c.cores); fmt.Sprint(got) != c.want || err != nil {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
	if _, err := Compact.assignOn(uneven, 4, 2); !errors.Is(err, ErrInvalid) {
		t.Errorf("asking for 8 of 7 cores gives %v", err)
	}
}
