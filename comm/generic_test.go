package comm_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

// A particle has padding, and a size that divides no piece of a transfer.
type particle struct {
	Rank     int8
	Position [5]float64
	Number   int32
}

func particles(rank, count int) []particle {
	all := make([]particle, count)
	for i := range all {
		all[i] = particle{int8(rank), [5]float64{0: float64(count), 4: float64(i)}, int32(i)}
	}
	return all
}

var withoutCMA = ranks.Env("SHMRMA_ROUTES=shm,socket")

func TestGenericCollectives(t *testing.T) {
	body := func(t *testing.T, world *comm.Comm) {
		movesUnevenLengths(t, world)
		reducesEveryLength(t, world)
		roundsAlike(t, world)
		locates[int16, datatype.Pair[int16]](t, world)
		locates[int32, datatype.Pair[int32]](t, world)
		locates[int, datatype.Pair[int]](t, world)
		locates[float32, datatype.Pair[float32]](t, world)
		locates[float64, datatype.Pair[float64]](t, world)
	}
	everywhere(t, body)
	t.Run("without_CMA", func(t *testing.T) { ranks.Run(t, 2, body, withoutCMA) })
	t.Run("some_without_CMA", func(t *testing.T) { ranks.Run(t, 4, body, withoutCMA.On(1, 2)) })
}

func TestGenericCollectivesBetweenProgramsThatMet(t *testing.T) {
	body := func(c *comm.Comm, err error) {
		check(t, err)
		movesUnevenLengths(t, c)
		reducesEveryLength(t, c)
		check(t, c.Free())
	}
	name := func(pid int) string { return fmt.Sprint("collectives-", pid) }
	dialer := child.Start(t, func(child.Conn) { body(comm.Dial(t.Context(), name(os.Getppid()))) })
	listener, err := comm.Listen(name(os.Getpid()))
	check(t, err)
	defer listener.Close()
	body(listener.Accept(t.Context()))
	dialer.Wait()
}

func movesUnevenLengths(t *testing.T, world *comm.Comm) {
	var reused [][]particle
	for round, counts := range [][]int{{0}, {3, 0, 1}, {73, 74}, {274, 275, 0}, {1, 10_000, 900, 0, 2}, {2, 1}} {
		of := func(rank int) []particle { return particles(rank, counts[rank%len(counts)]) }
		verify := func(name string, parts [][]particle, err error) {
			t.Helper()
			if err != nil || len(parts) != world.Size() {
				t.Fatalf("%s of %v gave %d parts and %v", name, counts, len(parts), err)
			}
			for rank, part := range parts {
				if !slices.Equal(part, of(rank)) {
					t.Errorf("%s of %v has the wrong part for rank %d", name, counts, rank)
				}
			}
		}
		own, root := of(world.Rank()), round%world.Size()
		var err error
		reused, err = comm.Allgather(world, own, reused)
		verify("Allgather", reused, err)

		if parts, err := comm.Gather(world, own, nil, root); world.Rank() == root {
			verify("Gather", parts, err)
		} else if parts != nil || err != nil {
			t.Errorf("Gather gave %d parts and %v off the root", len(parts), err)
		}
		if got, err := comm.Broadcast(world, own, root); err != nil || !slices.Equal(got, of(root)) {
			t.Errorf("wrong Broadcast of %v from %d: %v", counts, root, err)
		}
	}
}

func reducesEveryLength(t *testing.T, world *comm.Comm) {
	n := world.Size()
	terms := func(count, factor int) []int32 {
		values := make([]int32, count)
		for i := range values {
			values[i] = int32((i + 1) * factor)
		}
		return values
	}
	// Around each change of algorithm, and with a last round that has fewer elements than ranks.
	for round, count := range []int{0, 1, 2048 / n, 2048/n + 1, 1024*n - 1, 1024 * n, 3840*n + 1, 65536*n + 1} {
		if count > 200_000 {
			continue // a second round is no different on more ranks
		}
		own, sums, root := terms(count, world.Rank()+1), terms(count, n*(n+1)/2), round%n
		values := slices.Clone(own)
		check(t, comm.Allreduce(world, values, atomics.Sum))
		if !slices.Equal(values, sums) {
			t.Errorf("wrong Allreduce of %d", count)
		}
		copy(values, own)
		check(t, comm.Reduce(world, values, atomics.Sum, root))
		if world.Rank() == root && !slices.Equal(values, sums) || world.Rank() != root && !slices.Equal(values, own) {
			t.Errorf("wrong values after Reduce of %d to %d", count, root)
		}
	}
	votes := []bool{true, world.Rank() != n-1}
	check(t, comm.Allreduce(world, votes, atomics.LogicalAnd))
	if !votes[0] || votes[1] {
		t.Errorf("the votes are %v", votes)
	}
}

func roundsAlike(t *testing.T, world *comm.Comm) {
	for _, count := range []int{4, 500, 5000} {
		sums := make([]float64, count)
		for i := range sums {
			sums[i] = []float64{1e16, 1, -1e16, math.Pi}[(i+world.Rank())%4]
		}
		check(t, comm.Allreduce(world, sums, atomics.Sum))
		first, err := comm.Broadcast(world, slices.Clone(sums), 0)
		if err != nil || !slices.Equal(sums, first) {
			t.Errorf("%d sums differ from those of rank 0: %v", count, err)
		}
	}
}

func locates[V int | int16 | int32 | float32 | float64, P datatype.Element](t *testing.T, world *comm.Comm) {
	n := world.Size()
	for _, count := range []int{3, 4000} {
		highest := make([]datatype.Pair[V], count)
		for i := range highest { // rank i%n has the best value, and all others tie
			highest[i] = datatype.Pair[V]{Value: -1, Index: int32(1<<20 + world.Rank())}
			if i%n == world.Rank() {
				highest[i].Value = V(i)
			}
		}
		lowest := slices.Clone(highest)
		check(t, errors.Join(comm.Allreduce(world, any(highest).([]P), atomics.MaxLoc), comm.Reduce(world, any(lowest).([]P), atomics.MinLoc, n-1)))
		for i := range count {
			if want := (datatype.Pair[V]{Value: V(i), Index: int32(1<<20 + i%n)}); highest[i] != want {
				t.Fatalf("%T %d is %v, want %v", want, i, highest[i], want)
			}
			want := datatype.Pair[V]{Value: -1, Index: 1 << 20}
			if i%n == 0 {
				want.Index++
			}
			if n > 1 && world.Rank() == n-1 && lowest[i] != want {
				t.Fatalf("the lowest %T %d is %v, want %v", want, i, lowest[i], want)
			}
		}
	}
}

func TestAllgatherFillsOneArrayAndNeverOverrunsAPart(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		flat := []byte("----")
		copy(flat[2*world.Rank():], []string{"ab", "cd"}[world.Rank()])
		_, err := comm.Allgather(world, flat[2*world.Rank():][:2], [][]byte{flat[:2], flat[2:]})
		if err != nil || string(flat) != "abcd" {
			t.Errorf("got %q and %v", flat, err)
		}
		parts, err := comm.Allgather(world, []byte([]string{"xyz", "w"}[world.Rank()]), [][]byte{flat[:2], flat[2:]})
		if got := fmt.Sprintf("%s %s", parts, flat); err != nil || got != "[xyz w] abwd" {
			t.Errorf("got %s and %v", got, err)
		}
	})
}

func failure[T any](_ T, err error) error { return err }

func TestGenericCollectivesRefuseOnAllRanks(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		type named struct {
			Size int
			Name string
		}
		long := make([]int64, 100_000)
		for odd := range world.Size() {
			// Each case is what the odd rank calls and the error that it gets, and what the others call.
			for _, c := range []struct {
				odd      func() error
				sentinel error
				cause    string
				usual    func() error
			}{
				{func() error { return failure(comm.Broadcast(world, []float64{1}, 0)) }, comm.ErrMismatch, "8-byte elements",
					func() error { return failure(comm.Broadcast(world, long, 0)) }},
				{func() error { return failure(comm.Allgather(world, []struct{ A, B int32 }{{}}, nil)) }, comm.ErrMismatch, "Allgather",
					func() error { return failure(comm.Allgather(world, []struct{ A, B float32 }{{}}, nil)) }},
				{func() error { return failure(comm.Gather(world, long, nil, 1)) }, comm.ErrMismatch, "to rank 1",
					func() error { return failure(comm.Gather(world, long, nil, 2)) }},
				{func() error { return failure(comm.Gather(world, long, nil, -1)) }, comm.ErrRank, "root -1",
					func() error { return failure(comm.Allgather(world, long, nil)) }},
				{func() error { return failure(comm.Allgather(world, long, make([][]int64, 2))) }, comm.ErrArgument, "into 2 slices",
					func() error { return failure(comm.Allgather(world, long, nil)) }},
				{func() error { return failure(comm.Broadcast(world, []named{{}}, 0)) }, comm.ErrArgument, ".Name",
					func() error { return failure(comm.Broadcast(world, long, 0)) }},
				{func() error { return comm.Allreduce(world, long[:1], atomics.Sum) }, comm.ErrMismatch, "of 8 bytes",
					func() error { return comm.Allreduce(world, long, atomics.Sum) }},
				{func() error { return comm.Allreduce(world, long, atomics.MaxLoc) }, comm.ErrArgument, "maxloc to int64",
					func() error { return comm.Allreduce(world, long, atomics.Max) }},
				{func() error { return comm.Reduce(world, long, atomics.Min, 0) }, comm.ErrMismatch, "by min",
					func() error { return comm.Reduce(world, long, atomics.Max, 0) }},
				{func() error { return comm.Reduce(world, long, atomics.Sum, 1) }, comm.ErrMismatch, "to rank 1",
					func() error { return comm.Reduce(world, long, atomics.Sum, 0) }},
			} {
				if world.Rank() == odd {
					wantError(t, c.odd(), c.sentinel, c.cause)
				} else {
					wantError(t, c.usual(), comm.ErrMismatch, fmt.Sprint("rank ", odd, " called"))
				}
			}
			check(t, exchange(world, odd, 20_000))
		}
	})
}

func TestLongCollectivesAllocateNothing(t *testing.T) {
	body := func(t *testing.T, world *comm.Comm) {
		values := make([]float64, 1<<20)
		parts := [][]float64{values[:1<<17], values[1<<17:][:1<<17]}
		round := func() {
			check(t, errors.Join(comm.Allreduce(world, values, atomics.Sum), comm.Reduce(world, parts[0], atomics.Sum, 1),
				failure(comm.Broadcast(world, parts[0], 0)), failure(comm.Allgather(world, parts[world.Rank()], parts)),
				failure(comm.Gather(world, parts[world.Rank()], parts, 0))))
		}
		round()
		// The runtime allocates now and then, to start a thread for instance.
		fewest := uint64(math.MaxUint64)
		for tries, worst := 0, []uint64{fewest}; tries < 100 && worst[0] != 0; tries++ {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			round()
			runtime.ReadMemStats(&after)
			fewest = min(fewest, after.Mallocs-before.Mallocs)
			worst[0] = fewest
			check(t, comm.Allreduce(world, worst, atomics.Max))
		}
		if fewest != 0 {
			t.Errorf("at least %d allocations in each round", fewest)
		}
	}
	t.Run("with_CMA", func(t *testing.T) { ranks.Run(t, 2, body) })
	t.Run("without_CMA", func(t *testing.T) { ranks.Run(t, 2, body, withoutCMA) })
}
