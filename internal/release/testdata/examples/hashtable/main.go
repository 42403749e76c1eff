// Hashtable sums up rainfall by station, in a hash table of structs that is spread over
// the ranks. A compare-and-swap on one field claims a slot, and accumulates update the others.
//
//	go run ./examples/hashtable
package main

import (
	"errors"
	"fmt"
	"log"

	"github.com/shmrma/shmrma/comm"
)

const stations, days, slotsPerRank = 200, 365, 64

func main() {
	if err := comm.Run(4, survey); err != nil {
		log.Fatal(err)
	}
}

func survey(world *comm.Comm) error {
	t, err := newTable(world, slotsPerRank)
	if err != nil {
		return err
	}
	defer t.Close()
	if err := t.LockAll(); err != nil {
		return err
	}
	// Each rank has some of the days, so all of them update every entry.
	for day := world.Rank(); day < days; day += world.Size() {
		for station := 1; station <= stations; station++ {
			if err := t.record(uint32(1000+station), rainfall(station, day)); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(t.FlushAll(), world.Barrier()); err != nil {
		return err
	}
	if world.Rank() == 0 {
		if err := report(t, 1007, 1200, 42); err != nil {
			return err
		}
	}
	return errors.Join(t.UnlockAll(), t.Free())
}

func rainfall(station, day int) float64 { return float64(station*day%41) / 4 }

func report(t *table, stations ...uint32) error {
	for _, station := range stations {
		switch e, found, err := t.find(station); {
		case err != nil:
			return err
		case found:
			fmt.Printf("station %d: %g mm in %d days, at most %g\n", station, e.Rain.Total, e.Rain.Days, e.Rain.Wettest)
		default:
			fmt.Printf("station %d: no readings\n", station)
		}
	}
	return nil
}
