package comm_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

// wantMembers checks a communicator's world ranks, as it lists them and as they answer.
func wantMembers(t *testing.T, world, c *comm.Comm, want ...int) {
	t.Helper()
	answers := make([]byte, c.Size())
	check(t, c.Allgather([]byte{byte(world.Rank())}, answers))
	listed := c.Group().RanksIn(world.Group())
	if !slices.Equal(listed, want) || !slices.EqualFunc(answers, want, func(a byte, b int) bool { return int(a) == b }) || want[c.Rank()] != world.Rank() {
		t.Errorf("rank %d of %v, which answer as %v; want %v", c.Rank(), listed, answers, want)
	}
}

func TestSplit(t *testing.T) {
	ranks.Run(t, 6, func(t *testing.T, world *comm.Comm) {
		rank := world.Rank()
		part, err := world.Split([]int{7, 0, 7, comm.Undefined, 7, 0}[rank], []int{1, 0, -5, 0, 1, 0}[rank])
		check(t, err)
		switch rank {
		case 3:
			wantError(t, part.Barrier(), comm.ErrInvalid)
		case 1, 5:
			wantMembers(t, world, part, 1, 5)
		default:
			wantMembers(t, world, part, 2, 0, 4)
			reversed, err := part.Split(0, -part.Rank())
			check(t, errors.Join(err, part.Free()))
			wantMembers(t, world, reversed, 4, 0, 2)
		}
		// Some ranks have by now made more communicators than others.
		dup, err := world.Dup()
		check(t, err)
		wantMembers(t, world, dup, 0, 1, 2, 3, 4, 5)
		_, err = world.Split(-2, 0)
		wantError(t, err, comm.ErrArgument, "color -2")
	})
}

func TestSplitSharedGoesByHost(t *testing.T) {
	hosts := ranks.Hosts(t, 0, 1, 1, 0)
	ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		local, err := world.SplitShared()
		check(t, err)
		wantMembers(t, world, local, [][]int{{0, 3}, {1, 2}}[hosts.Host(world.Rank())]...)
	}, hosts)
}

func TestGroups(t *testing.T) {
	ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		all := world.Group()
		a, err := all.Include(3, 0, 2)
		check(t, err)
		b, err := all.Exclude(0, 3)
		check(t, err)
		for _, c := range []struct {
			group comm.Group
			want  []int
		}{
			{a, []int{3, 0, 2}}, {b, []int{1, 2}}, {comm.Group{}, nil}, {a.Union(b), []int{3, 0, 2, 1}},
			{a.Intersection(all), []int{3, 0, 2}}, {a.Intersection(b), []int{2}}, {a.Difference(b), []int{3, 0}},
		} {
			if got := c.group.RanksIn(all); !slices.Equal(got, c.want) || c.group.Rank() != slices.Index(c.want, world.Rank()) {
				t.Errorf("rank %d of %v, want %v", c.group.Rank(), got, c.want)
			}
		}
		if got := a.RanksIn(b); !slices.Equal(got, []int{comm.Undefined, comm.Undefined, 1}) {
			t.Errorf("translated to %v", got)
		}
		_, err = all.Include(1, 1)
		wantError(t, err, comm.ErrRank, "twice")
		_, err = all.Exclude(4)
		wantError(t, err, comm.ErrRank, "4, in a group of 4")

		made, err := world.Create(a)
		check(t, err)
		if world.Rank() != 1 {
			wantMembers(t, world, made, 3, 0, 2)
			_, err = made.Create(b)
			wantError(t, err, comm.ErrRank, "[1]")
		} else if made != nil {
			t.Error("a rank outside the group got a communicator")
		}
	})
}

func TestSelfAndFree(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		self, err := comm.Self()
		check(t, err)
		wantMembers(t, world, self, world.Rank())
		wantError(t, self.Free(), comm.ErrArgument)
		wantError(t, world.Free(), comm.ErrArgument)

		dup, err := world.Dup()
		check(t, err)
		copied := *dup
		check(t, dup.Free())
		wantError(t, copied.Barrier(), comm.ErrFreed)
		wantError(t, dup.Free(), comm.ErrFreed)
		wantError(t, new(comm.Comm).Barrier(), comm.ErrInvalid)
	})
}

func TestIdupHandleMayBeCopiedEarly(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		gate, err := world.Dup()
		check(t, err)
		if world.Rank() == 2 {
			check(t, gate.Barrier()) // the others' Idup cannot complete until they have been here
		}
		dup, request, err := world.Idup()
		check(t, err)
		copied := *dup
		early := copied.Barrier()
		wantError(t, early, comm.ErrIncomplete, "Idup")
		wantError(t, dup.Free(), comm.ErrIncomplete)
		if errors.Is(early, comm.ErrInvalid) || errors.Is(early, comm.ErrFreed) {
			t.Errorf("%v is not distinct", early)
		}
		if world.Rank() != 2 {
			canceled, cancel := context.WithCancel(t.Context())
			cancel()
			wantError(t, request.Wait(canceled), context.Canceled)
			if done, err := request.Test(); done || err != nil {
				t.Errorf("Test gives %v, %v before all ranks have called Idup", done, err)
			}
			check(t, gate.Barrier())
		}
		wantMembers(t, world, world, 0, 1, 2)
		check(t, request.Wait(t.Context()))
		wantMembers(t, world, &copied, 0, 1, 2)
		wantMembers(t, world, dup, 0, 1, 2)
		check(t, errors.Join(dup.Free(), request.Wait(t.Context())))
		wantError(t, copied.Barrier(), comm.ErrFreed)
	})
}

func TestIdupAgainstAnotherCallFailsOnAllRanks(t *testing.T) {
	everywhere(t, func(t *testing.T, world *comm.Comm) {
		for odd := 0; odd < world.Size() && world.Size() > 1; odd++ {
			if world.Rank() == odd {
				dup, request, err := world.Idup()
				check(t, err)
				wantError(t, request.Wait(t.Context()), comm.ErrMismatch, "Idup", "Bcast")
				wantError(t, dup.Barrier(), comm.ErrMismatch)
			} else {
				wantError(t, world.Bcast(nil, 0), comm.ErrMismatch, "Idup")
			}
			check(t, exchange(world, odd, 100))
		}
	})
}

// Rank 1's messages reach rank 0 early, and lie there when it frees the parent.
func TestIdupOutlivesItsParent(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		for range 200 {
			parent, err := world.Dup()
			check(t, err)
			check(t, parent.Barrier())
			if world.Rank() == 0 {
				check(t, world.Barrier())
				time.Sleep(100 * time.Microsecond)
			}
			dup, request, err := parent.Idup()
			check(t, errors.Join(err, parent.Free()))
			if world.Rank() == 1 {
				check(t, world.Barrier())
			}
			check(t, errors.Join(request.Wait(t.Context()), dup.Barrier(), dup.Free()))
		}
	}, ranks.Timeout(time.Minute))
}

func TestFreedCommunicatorsLeaveNothing(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		heapAfter := func(cycles int) int {
			for range cycles {
				dup, err := world.Dup()
				check(t, errors.Join(err, dup.Barrier(), dup.Free()))
			}
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int(stats.HeapAlloc)
		}
		if before, after := heapAfter(100), heapAfter(5000); after-before > 5000*8 {
			t.Errorf("the heap grew from %d to %d bytes", before, after)
		}
	})
}
