// Producer is a long-lived program that shares a series of readings with whoever comes to
// ask. Consumers are started separately, before it or after, and may die at any time.
//
//	go run ./examples/producer &
//	go run ./examples/producer -consume
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

const (
	producer = 0 // the listener's rank
	readings = 1000
)

type reading struct {
	Step  int
	Value float64
}

func main() {
	name := flag.String("name", "readings", "where the programs meet")
	isConsumer := flag.Bool("consume", false, "fetch the readings from the producer")
	flag.Parse()
	run := produce
	if *isConsumer {
		run = consume
	}
	if err := run(context.Background(), *name); err != nil {
		log.Fatal(err)
	}
}

func produce(ctx context.Context, name string) error {
	listener, err := comm.Listen(name)
	if err != nil {
		return err
	}
	defer listener.Close()
	for first := 0; ; first += readings {
		c, err := listener.Accept(ctx)
		if err != nil {
			return err
		}
		go func() {
			if err := serve(c, first); err != nil {
				log.Print(err) // The other consumers are not affected.
			}
		}()
	}
}

func serve(c *comm.Comm, first int) error {
	defer c.Free()
	win, err := osc.AllocateOf[reading](c, readings)
	if err != nil {
		return err
	}
	defer win.Close()
	for i := range readings {
		win.Local()[i] = reading{first + i, math.Sqrt(float64(first + i))}
	}
	if err := win.Fence(); err != nil {
		return err
	}
	return win.Free() // returns once the consumer has finished
}

func consume(ctx context.Context, name string) error {
	c, err := comm.Dial(ctx, name)
	if err != nil {
		return err
	}
	defer c.Free()
	win, err := osc.AllocateOf[reading](c, 0)
	if err != nil {
		return err
	}
	defer win.Close()
	if err := win.Fence(); err != nil {
		return err
	}
	series, err := win.SharedQuery(producer) // the producer's own memory, with no copy
	if err != nil {
		return err
	}
	sum := 0.0
	for _, r := range series {
		sum += r.Value
	}
	fmt.Printf("steps %d to %d have the mean %.2f\n", series[0].Step, series[len(series)-1].Step, sum/float64(len(series)))
	return win.Free()
}
