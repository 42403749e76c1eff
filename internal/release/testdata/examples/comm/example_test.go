package comm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
)

func ExampleRun() {
	err := comm.Run(4, func(world *comm.Comm) error {
		sum := []int{world.Rank()}
		if err := comm.Allreduce(world, sum, atomics.Sum); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(world.Size(), "ranks add up to", sum[0])
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 4 ranks add up to 6
}

func ExampleInit() {
	world, err := comm.Init() // started alone, this program is a world of one
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("rank", world.Rank(), "of", world.Size())
	// Output: rank 0 of 1
}

func ExampleComm_Split() {
	err := comm.Run(6, func(world *comm.Comm) error {
		row, err := world.Split(world.Rank()/3, 0)
		if err != nil {
			return err
		}
		members := make([]byte, row.Size())
		if err := row.Allgather([]byte{byte(world.Rank())}, members); err != nil {
			return err
		}
		if world.Rank() == 4 {
			fmt.Printf("rank %d in the row %d\n", row.Rank(), members)
		}
		return row.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 1 in the row [3 4 5]
}

func ExampleComm_Idup() {
	err := comm.Run(2, func(world *comm.Comm) error {
		dup, request, err := world.Idup()
		if err != nil {
			return err
		}
		library := struct{ private *comm.Comm }{dup} // a copy of the handle, made early
		if err := request.Wait(context.Background()); err != nil {
			return err
		}
		return library.private.Barrier()
	})
	fmt.Println(err)
	// Output: <nil>
}
