package main

import (
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/comm/commtest"
)

func Example() {
	main()
	// Output: 30 {Count:4 Sum:60} hello
}

func TestPassRight(t *testing.T) {
	commtest.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		got, err := passRight(world, int64(world.Rank()))
		if want := int64(world.Rank()+2) % 3; got != want || err != nil {
			t.Errorf("got %d, %v; want %d", got, err, want)
		}
	})
}
