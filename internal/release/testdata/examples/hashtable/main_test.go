package main

import (
	"errors"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/comm/commtest"
)

func Example() {
	main()
	// Output:
	// station 1007: 1821.5 mm in 365 days, at most 10
	// station 1200: 1832.5 mm in 365 days, at most 10
	// station 42: no readings
}

// All ranks race for the same slots, until none is left.
func TestFullTable(t *testing.T) {
	const ranks, slots = 3, 5
	commtest.Run(t, ranks, func(t *testing.T, world *comm.Comm) {
		must := func(err error) {
			if t.Helper(); err != nil {
				t.Fatal(err)
			}
		}
		table, err := newTable(world, slots)
		must(err)
		defer table.Close()
		must(table.LockAll())
		for station := uint32(1); station <= ranks*slots; station++ {
			must(table.record(station, float64(world.Rank())+float64(station)))
		}
		if err := table.record(99, 1); !errors.Is(err, errFull) {
			t.Errorf("one station too many: %v", err)
		}
		if err := table.record(0, 1); !errors.Is(err, errStation) {
			t.Errorf("station 0: %v", err)
		}
		must(errors.Join(table.FlushAll(), world.Barrier()))
		for station := uint32(1); station <= ranks*slots+1; station++ {
			e, found, err := table.find(station)
			must(err)
			if n := float64(station); found != (station <= ranks*slots) || found && (e.Rain.Days != 3 || e.Rain.Total != 3*n+3 || e.Rain.Wettest != n+2) {
				t.Errorf("station %d: %+v, found: %v", station, e, found)
			}
		}
		must(errors.Join(table.UnlockAll(), table.Free()))
	})
}
