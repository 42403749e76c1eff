package comm_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

func wantLost(t *testing.T, err error, rank int) {
	t.Helper()
	wantError(t, err, comm.ErrPeerLost, fmt.Sprint("rank ", rank))
	if lost, ok := errors.AsType[*comm.PeerError](err); !ok || lost.Rank != rank {
		t.Errorf("%v does not name rank %d", err, rank)
	}
}

// untilError makes collective calls of all kinds until one fails.
func untilError(c *comm.Comm) (err error) {
	small, large := make([]byte, c.Size()), make([]int, 10_000)
	for round := 0; err == nil; round++ {
		switch round % 4 {
		case 0:
			err = c.Barrier()
		case 1:
			err = c.Allgather(small[:1], small)
		case 2:
			err = c.Bcast(small, round%c.Size())
		case 3:
			err = comm.Allreduce(c, large, atomics.Sum)
		}
	}
	return err
}

// meet keeps each survivor alive and idle until all have got this far, so that
// none can owe its error to another's exit.
func meet(t *testing.T, rank, survivors int) {
	directory := os.Getenv("MEETING")
	check(t, os.WriteFile(filepath.Join(directory, fmt.Sprint(rank)), nil, 0o600))
	for {
		present, err := os.ReadDir(directory)
		check(t, err)
		if len(present) == survivors {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func meeting(t *testing.T) ranks.Option {
	if ranks.Inside() {
		return nil
	}
	return ranks.Env("MEETING=" + t.TempDir())
}

func TestEverySurvivorNamesTheRankThatDied(t *testing.T) {
	for seed := range 8 {
		t.Run(fmt.Sprint("seed_", seed), func(t *testing.T) {
			const n = 7
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			victim, delay := random.IntN(n), time.Duration(random.IntN(3000))*time.Microsecond
			options := []ranks.Option{ranks.Killed(victim), meeting(t)}
			if seed >= 6 {
				options = append(options, ranks.Hosts(t, 0, 1, 0, 1, 0, 1, 0))
			}
			ranks.Run(t, n, func(t *testing.T, world *comm.Comm) {
				reversed, err := world.Split(0, -world.Rank())
				check(t, err)
				check(t, world.Barrier())
				if world.Rank() == victim {
					time.AfterFunc(delay, ranks.Die)
				}
				wantLost(t, untilError(reversed), victim)
				wantLost(t, reversed.Barrier(), victim)
				if seed%2 == 0 {
					meet(t, world.Rank(), n-1)
				}
				check(t, reversed.Free())
			}, options...)
		})
	}
}

func TestADeathSparesCommunicatorsWithoutThatRank(t *testing.T) {
	ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		rest, err := world.Split(world.Rank()/3, 0)
		check(t, err)
		if world.Rank() == 3 {
			ranks.Die()
		}
		_, request, err := world.Idup()
		check(t, err)
		wantLost(t, request.Wait(t.Context()), 3)
		wantLost(t, world.Barrier(), 3)
		check(t, exchange(rest, 1, 1000))
	}, ranks.Killed(3))
}

func TestARankThatHasFinishedMayExit(t *testing.T) {
	body := func(t *testing.T, world *comm.Comm) { check(t, exchange(world, 0, 600<<10)) }
	t.Run("one_host", func(t *testing.T) {
		for range 3 {
			ranks.Run(t, 6, body)
		}
	})
	t.Run("two_hosts", func(t *testing.T) { ranks.Run(t, 4, body, ranks.Hosts(t, 0, 1, 1, 0)) })
}

func TestInitNamesTheRankThatNeverCame(t *testing.T) {
	ranks.Start(t, 4, func(t *testing.T) {
		if os.Getenv("PMI_RANK") == "2" {
			ranks.Die()
		}
		_, err := comm.Init()
		wantLost(t, err, 2)
	}, ranks.Killed(2))
}

func TestACutLinkEndsCollectives(t *testing.T) {
	hosts := ranks.Hosts(t, 0, 0, 1, 1)
	ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		if err := world.Barrier(); world.Rank() == 0 {
			check(t, err)
			hosts.Cut(t)
		}
		err := untilError(world)
		if lost, ok := errors.AsType[*comm.PeerError](err); !ok || hosts.Host(lost.Rank) == hosts.Host(world.Rank()) {
			t.Errorf("%v names no rank beyond the link", err)
		}
	}, hosts, ranks.Env("SHMRMA_LINK_TIMEOUT=2s"))
}

func TestARankOutOfDescriptorsFailsAllRanks(t *testing.T) {
	const n, poor = 6, 0 // Init has not connected it to rank 3
	ranks.Run(t, n, func(t *testing.T, world *comm.Comm) {
		far, err := world.Split(world.Rank()%3, 0)
		check(t, err)
		if world.Rank() == poor {
			child.ExhaustDescriptors(t, 64)
		}
		check(t, world.Barrier())
		if err := far.Barrier(); (err != nil) != (world.Rank()%3 == poor) {
			t.Errorf("got %v", err)
		} else {
			t.Log(err)
		}
		check(t, world.Barrier())
	})
}
