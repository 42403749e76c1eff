// First has one rank store straight into a slice of another's.
package main

import (
	"fmt"
	"log"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

func main() {
	if err := comm.Run(2, run); err != nil { // two processes
		log.Fatal(err)
	}
}

func run(world *comm.Comm) error {
	values := make([]float32, 10)
	win, err := osc.CreateOf(world, values)
	if err != nil {
		return err
	}
	defer win.Close()
	if world.Rank() == 1 {
		theirs, err := win.SharedQuery(0)
		if err != nil {
			return err
		}
		theirs[3] = 123.9 // a plain store into rank 0's slice
	}
	if err := win.Fence(); err != nil {
		return err
	}
	if world.Rank() == 0 {
		fmt.Println(values[3])
	}
	return win.Free()
}
