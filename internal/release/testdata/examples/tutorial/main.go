// Tutorial is the program that docs/tutorial.md explains.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

func main() {
	if err := comm.Run(4, run); err != nil {
		log.Fatal(err)
	}
}

func run(world *comm.Comm) error {
	left, err := passRight(world, 10*int64(world.Rank()))
	if err != nil {
		return err
	}
	totals, err := tally(world, float64(left))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	received := make([]byte, 5)
	if err := greet(ctx, world, received); err != nil {
		return err
	}
	if world.Rank() == 0 {
		fmt.Printf("%d %+v %s\n", left, totals, received)
	}
	return nil
}

// passRight gives value to the next rank, and returns that of the one before.
func passRight(world *comm.Comm, value int64) (int64, error) {
	win, err := osc.AllocateOf[int64](world, 1)
	if err != nil {
		return 0, err
	}
	defer win.Close()
	if err := win.Fence(); err != nil { // opens an epoch
		return 0, err
	}
	right := (world.Rank() + 1) % world.Size()
	if err := win.Put([]int64{value}, right, 0); err != nil {
		return 0, err
	}
	if err := win.Fence(); err != nil { // ends it: every rank's put has arrived
		return 0, err
	}
	left := win.Local()[0] // before Free, which takes the memory away
	return left, win.Free()
}

type Totals struct {
	Count int64
	Sum   float64
}

// tally adds each rank's sample to rank 0's totals, and returns this rank's.
func tally(world *comm.Comm, sample float64) (Totals, error) {
	own := make([]Totals, 1)
	win, err := osc.CreateOf(world, own)
	if err != nil {
		return Totals{}, err
	}
	defer win.Close()
	count, err1 := osc.FieldOf(win, func(t *Totals) *int64 { return &t.Count })
	sum, err2 := osc.FieldOf(win, func(t *Totals) *float64 { return &t.Sum })
	if err := errors.Join(err1, err2, win.Lock(osc.Shared, 0)); err != nil {
		return Totals{}, err
	}
	_, err1 = count.FetchAndOp(1, 0, 0, osc.Sum) // operand, rank, index
	_, err2 = sum.FetchAndOp(sample, 0, 0, osc.Sum)
	if err := errors.Join(err1, err2, win.Unlock(0)); err != nil {
		return Totals{}, err
	}
	if err := win.Free(); err != nil { // waits for all ranks, and leaves own to the program
		return Totals{}, err
	}
	return own[0], nil
}

// greet has the last rank write into rank 0's inbox.
func greet(ctx context.Context, world *comm.Comm, inbox []byte) error {
	const counter = 0
	win, err := osc.CreateOf(world, inbox)
	if err != nil {
		return err
	}
	defer win.Close()
	if err := win.LockAll(); err != nil {
		return err
	}
	if world.Rank() == world.Size()-1 {
		if err := win.PutNotify([]byte("hello"), 0, 0, counter); err != nil {
			return err
		}
	}
	if world.Rank() == 0 {
		if err := win.WaitNotify(ctx, counter, 1); err != nil {
			return err
		}
		// The inbox may be read from here on.
	}
	if err := win.UnlockAll(); err != nil {
		return err
	}
	return win.Free()
}
