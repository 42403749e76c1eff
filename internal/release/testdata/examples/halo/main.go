// Halo lets heat spread along a rod that is divided among the ranks. Each keeps its
// piece in an ordinary slice, and reads its neighbours' edges straight from theirs:
// there are no ghost cells and no messages.
//
//	go run ./examples/halo
package main

import (
	"fmt"
	"log"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

const (
	cells = 8 // on each rank
	steps = 50
)

func main() {
	if err := comm.Run(4, diffuse); err != nil {
		log.Fatal(err)
	}
}

func diffuse(world *comm.Comm) error {
	rank, size := world.Rank(), world.Size()
	rod := make([]float64, 2*cells) // each step reads one half and writes the other
	if rank == 0 {
		rod[0] = 1000
	}
	win, err := osc.Create(world, rod)
	if err != nil {
		return err
	}
	// The rod is bent into a ring.
	left, err := osc.SharedQuery[float64](win, (rank+size-1)%size)
	if err != nil {
		return err
	}
	right, err := osc.SharedQuery[float64](win, (rank+1)%size)
	if err != nil {
		return err
	}

	now, next := 0, cells
	for range steps {
		if err := win.Fence(); err != nil { // the neighbours have finished the last step
			return err
		}
		for i := range cells {
			before, after := left[now+cells-1], right[now]
			if i > 0 {
				before = rod[now+i-1]
			}
			if i < cells-1 {
				after = rod[now+i+1]
			}
			rod[next+i] = (before + 2*rod[now+i] + after) / 4
		}
		now, next = next, now
	}
	if err := win.Free(); err != nil {
		return err
	}
	return report(world, rod[now:][:cells])
}

func report(world *comm.Comm, piece []float64) error {
	heat := make([]float64, world.Size())
	for _, cell := range piece {
		heat[world.Rank()] += cell
	}
	err := comm.Allreduce(world, heat, atomics.Sum)
	if err == nil && world.Rank() == 0 {
		fmt.Printf("heat by rank: %.2f\n", heat)
	}
	return err
}
