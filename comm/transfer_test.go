package comm_test

import (
	"bytes"
	"context"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

func TestADeathEndsLongCollectivesOnEverySurvivor(t *testing.T) {
	const n, victim = 6, 1
	for name, collective := range map[string]func(*comm.Comm, []int64) error{
		"Allreduce": func(c *comm.Comm, values []int64) error { return comm.Allreduce(c, values, atomics.Max) },
		"Allgather": func(c *comm.Comm, values []int64) error { return failure(comm.Allgather(c, values, nil)) },
	} {
		t.Run(name, func(t *testing.T) {
			ranks.Run(t, n, func(t *testing.T, world *comm.Comm) {
				values := make([]int64, 100_000)
				err := collective(world, values)
				if world.Rank() == victim {
					time.AfterFunc(time.Millisecond, ranks.Die)
				}
				for err == nil {
					err = collective(world, values)
				}
				wantLost(t, err, victim)
				meet(t, world.Rank(), n-1)
			}, ranks.Killed(victim), meeting(t))
		})
	}
}

// Of six ranks, rank 3 is no power of two away from the root, for which it waits all the same.
func TestADeathInAGatherReachesThoseWhoWaitTheirTurn(t *testing.T) {
	const n, victim = 6, 1
	ranks.Run(t, n, func(t *testing.T, world *comm.Comm) {
		values, err := syscall.Mmap(-1, 0, 1<<20, syscall.PROT_READ, syscall.MAP_PRIVATE|syscall.MAP_ANON)
		check(t, err)
		check(t, failure(comm.Gather(world, values, nil, 0)))
		if world.Rank() == victim { // it dies at the moment when the root asks for its values
			check(t, syscall.Mprotect(values, syscall.PROT_NONE))
			debug.SetPanicOnFault(true)
			defer ranks.Die()
		}
		wantLost(t, failure(comm.Gather(world, values, nil, 0)), victim)
		meet(t, world.Rank(), n-1)
	}, ranks.Killed(victim), meeting(t))
}

func TestLongDataArrivesOnceCMAIsRefused(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		check(t, exchange(world, 0, 100_000))
		child.Unprivileged(t)
		check(t, world.Barrier())
		check(t, exchange(world, 1, 100_000))
	})
}

// The race detector would object to watching the buffer, so the root gives up at various times.
func TestNobodyKeepsWhatItReadFromARootThatGaveUp(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		const length, tail = 16 << 20, 4 << 10
		data := make([]byte, length)
		for round := range 16 {
			dup, err := world.Dup()
			check(t, err)
			want := noise(round, tail)
			if world.Rank() == 0 {
				copy(data[length-tail:], want)
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(round)*200*time.Microsecond)
				_, err = comm.Broadcast(dup.WithContext(ctx), data, 0)
				clear(data[length-tail:])
				cancel()
				if err != nil {
					wantError(t, err, context.DeadlineExceeded)
				}
			} else if _, err := comm.Broadcast(dup, data, 0); err != nil {
				wantError(t, err, comm.ErrPeerLost)
			} else if !bytes.Equal(data[length-tail:], want) {
				t.Errorf("round %d succeeded with what the root wrote afterwards", round)
			}
			check(t, dup.Free())
		}
	})
}
