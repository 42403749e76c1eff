package syncblock

import (
	"math/big"
	"math/bits"
	"testing"

	"pgregory.net/rapid"
)

type signal struct{ from, to int }

// rehearse plays one barrier, in which each signal carries the set of ranks that its
// sender knows to have entered. It checks the barrier and returns its signals.
func rehearse(t rapid.TB, places []Place) map[signal]*big.Int {
	n := len(places)
	steps, heard := make([][]Step, n), make([]*big.Int, n)
	for rank := range n {
		steps[rank], heard[rank] = Schedule(rank, places), new(big.Int).Lsh(big.NewInt(1), uint(rank))
		// Three levels at most, each with two steps for each doubling.
		if limit := 6 * bits.Len(uint(n-1)); len(steps[rank]) > limit {
			t.Fatalf("rank %d of %d has %d steps", rank, n, len(steps[rank]))
		}
	}
	sent, received := map[signal]*big.Int{}, map[signal]bool{}
	advance := func(rank int) bool {
		step := steps[rank][0]
		in, out := signal{step.Rank, rank}, signal{rank, step.Rank}
		switch {
		case step.Rank == rank, step.Wait && received[in], !step.Wait && sent[out] != nil:
			t.Fatalf("rank %d has the step %+v twice, or with itself", rank, step)
		case !step.Wait:
			sent[out] = new(big.Int).Set(heard[rank])
		case sent[in] == nil:
			return false
		default:
			received[in] = true
			heard[rank].Or(heard[rank], sent[in])
		}
		return true
	}
	for moved := true; moved; {
		moved = false
		for rank := range n {
			for ; len(steps[rank]) > 0 && advance(rank); moved = true {
				steps[rank] = steps[rank][1:]
			}
		}
	}
	everyone := new(big.Int).Lsh(big.NewInt(1), uint(n))
	everyone.Sub(everyone, big.NewInt(1))
	for rank := range n {
		if len(steps[rank]) > 0 {
			t.Fatalf("rank %d of %d is stuck at %+v", rank, n, steps[rank])
		}
		if heard[rank].Cmp(everyone) != 0 {
			t.Fatalf("rank %d of %d leaves having heard only of %b", rank, n, heard[rank])
		}
	}
	// A signal that nobody awaits could land in a freed window.
	if len(received) != len(sent) {
		t.Fatalf("%d signals, but %d waits", len(sent), len(received))
	}
	return sent
}

func TestBarrierOnOneNUMANode(t *testing.T) {
	for n := 1; n <= 70; n++ {
		if got, want := len(rehearse(t, make([]Place, n))), n*bits.Len(uint(n-1)); got != want {
			t.Errorf("%d ranks send %d signals, want %d", n, got, want)
		}
	}
}

func TestBarrierWhereverRanksRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts, nodes := rapid.IntRange(1, 9).Draw(t, "hosts"), rapid.IntRange(0, 4).Draw(t, "nodes")
		place := rapid.Custom(func(t *rapid.T) Place {
			return Place{[16]byte{15: byte(rapid.IntRange(1, hosts).Draw(t, "host"))}, rapid.IntRange(-1, nodes-1).Draw(t, "node")}
		})
		n := rapid.IntRange(1, 100).Draw(t, "ranks")
		rehearse(t, rapid.SliceOfN(place, n, n).Draw(t, "places"))
	})
}

func TestOnlyLeadersSignalAcrossA64FXCoreGroups(t *testing.T) {
	const cores, groups = 48, 4
	for name, groupOf := range map[string]func(int) int{
		"compact": func(core int) int { return core / (cores / groups) },
		"spread":  func(core int) int { return core % groups },
	} {
		for _, want := range []struct{ hosts, betweenGroups, betweenHosts int }{
			{1, groups * 2, 0},
			{8, 8 * 2 * (groups - 1), 8 * 3},
		} {
			places := make([]Place, want.hosts*cores)
			for rank := range places {
				places[rank] = Place{[16]byte{byte(rank / cores)}, groupOf(rank % cores)}
			}
			got := want
			got.betweenGroups, got.betweenHosts = 0, 0
			for s := range rehearse(t, places) {
				if from, to := places[s.from], places[s.to]; from.Host != to.Host {
					got.betweenHosts++
				} else if from != to {
					got.betweenGroups++
				}
			}
			if got != want {
				t.Errorf("%s: got %+v, want %+v", name, got, want)
			}
		}
	}
}
