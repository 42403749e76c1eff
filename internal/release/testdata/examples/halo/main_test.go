package main

import (
	"fmt"
	"math"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/comm/commtest"
)

func Example() {
	main()
	// Output: 31 rows, and 0.062500 in the middle
}

// The stencil is exact for this solution, so only the iteration's error remains.
func TestTheSolutionIsRightEverywhere(t *testing.T) {
	for _, ranks := range []int{1, 3} {
		t.Run(fmt.Sprint(ranks, "_ranks"), func(t *testing.T) {
			commtest.Run(t, ranks, func(t *testing.T, world *comm.Comm) {
				grid, err := solve(world)
				if err != nil || world.Rank() == 0 && len(grid) != side {
					t.Fatalf("got %d rows and %v", len(grid), err)
				}
				for i := range grid {
					for j, got := range grid[i] {
						x, y := float64(i+1)*spacing, float64(j+1)*spacing
						if want := x * (1 - x) * y * (1 - y); !(math.Abs(got-want) < 1e-9) {
							t.Fatalf("at (%v, %v) the solution is %v, want %v", x, y, got, want)
						}
					}
				}
			})
		})
	}
}
