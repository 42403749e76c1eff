package comm_test

import (
	"fmt"
	"log"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
)

func ExampleGather() {
	type hit struct{ Rank, Number int }
	err := comm.Run(3, func(world *comm.Comm) error {
		var hits []hit
		for number := range world.Rank() {
			hits = append(hits, hit{world.Rank(), number})
		}
		all, err := comm.Gather(world, hits, nil, 0)
		if err == nil && world.Rank() == 0 {
			fmt.Println(all)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [[] [{1 0}] [{2 0} {2 1}]]
}

func ExampleAllreduce_maxLoc() {
	err := comm.Run(3, func(world *comm.Comm) error {
		load := []float64{0.5, 0.9, 0.2}[world.Rank()]
		busiest := []datatype.Pair[float64]{{Value: load, Index: int32(world.Rank())}}
		err := comm.Allreduce(world, busiest, atomics.MaxLoc)
		if err == nil && world.Rank() == 0 {
			fmt.Println("rank", busiest[0].Index, "has", busiest[0].Value)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 1 has 0.9
}
