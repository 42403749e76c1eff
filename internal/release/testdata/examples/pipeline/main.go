// Pipeline streams blocks from a producer into a ring of slots in a consumer's
// memory. One notification says that a slot is full and another that it is free
// again, so neither side polls, flushes or locks for a block.
//
//	go run ./examples/pipeline
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

const (
	producer, consumer = 0, 1 // ranks
	filled, freed      = 0, 1 // notification counters

	blocks, slots, length = 1000, 4, 256
)

type block [length]int

func main() {
	if err := comm.Run(2, stream); err != nil {
		log.Fatal(err)
	}
}

func stream(world *comm.Comm) error {
	win, err := osc.AllocateOf[block](world, slots)
	if err != nil {
		return err
	}
	defer win.Close()
	if err := win.LockAll(); err != nil {
		return err
	}
	switch ctx := context.Background(); world.Rank() {
	case producer:
		err = produce(ctx, win)
	case consumer:
		err = consume(ctx, win)
	}
	if err != nil {
		return err
	}
	return errors.Join(win.UnlockAll(), win.Free())
}

func produce(ctx context.Context, win *osc.WindowOf[block]) error {
	next := make([]block, 1)
	for n := range blocks {
		for i := range length {
			next[0][i] = n*length + i + 1
		}
		// The first blocks find their slots free.
		if err := win.WaitNotify(ctx, freed, n+1-slots); err != nil {
			return err
		}
		if err := win.PutNotify(next, consumer, n%slots, filled); err != nil {
			return err
		}
	}
	return nil
}

func consume(ctx context.Context, win *osc.WindowOf[block]) error {
	ring, sum := win.Local(), 0
	for n := range blocks {
		if err := win.WaitNotify(ctx, filled, n+1); err != nil {
			return err
		}
		for _, value := range &ring[n%slots] {
			sum += value
		}
		if err := win.Notify(producer, freed); err != nil {
			return err
		}
	}
	fmt.Println("the numbers up to", blocks*length, "add up to", sum)
	return nil
}
