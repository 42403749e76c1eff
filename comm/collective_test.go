package comm_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, sentinel error, parts ...string) {
	t.Helper()
	if !errors.Is(err, sentinel) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Errorf("got %v; want %q, mentioning %q", err, sentinel, parts)
	}
}

// everywhere runs body on one host at several sizes, and across two hosts.
func everywhere(t *testing.T, body func(*testing.T, *comm.Comm)) {
	for _, n := range []int{1, 2, 3, 7} {
		t.Run(fmt.Sprint(n, "_ranks"), func(t *testing.T) { ranks.Run(t, n, body) })
	}
	t.Run("two_hosts", func(t *testing.T) { ranks.Run(t, 5, body, ranks.Hosts(t, 0, 1, 1, 0, 1)) })
}

func noise(seed, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data) // never fails
	return data
}

// exchange checks an Allgather and a Bcast of data that no other seed gives.
func exchange(c *comm.Comm, seed, length int) error {
	want, got := noise(seed, length*c.Size()), make([]byte, length*c.Size())
	if err := c.Allgather(want[c.Rank()*length:][:length], got); err != nil || !bytes.Equal(got, want) {
		return fmt.Errorf("wrong Allgather of %d bytes, seed %d: %w", length, seed, err)
	}
	root := seed % c.Size()
	got = noise(seed+1+c.Rank(), length)
	if err := c.Bcast(got, root); err != nil || !bytes.Equal(got, noise(seed+1+root, length)) {
		return fmt.Errorf("wrong Bcast of %d bytes from %d: %w", length, root, err)
	}
	return nil
}

func TestDataOfEverySizeArrives(t *testing.T) {
	everywhere(t, func(t *testing.T, world *comm.Comm) {
		for seed, length := range []int{0, 1, 64, 65, 16 << 10, 16<<10 + 1, 31 << 10, 33 << 10, 256 << 10, 1<<20 + 1} {
			check(t, exchange(world, seed, length))
		}
		for seed := range 150 { // around the rings several times, out of step with their size
			check(t, exchange(world, seed, seed*37))
		}
	})
}

func TestAllgatherInPlace(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		all := []byte("---")
		all[world.Rank()] = 'a' + byte(world.Rank())
		check(t, world.Allgather(all[world.Rank():][:1], all))
		if string(all) != "abc" {
			t.Errorf("got %q", all)
		}
	})
}

func TestAllreduce(t *testing.T) {
	everywhere(t, func(t *testing.T, world *comm.Comm) {
		n, rank := world.Size(), world.Rank()
		sums := make([]int64, 50_000)
		for i := range sums {
			sums[i] = int64(i * (rank + 1))
		}
		check(t, comm.Allreduce(world, sums, atomics.Sum))
		for i, sum := range sums {
			if want := int64(i * n * (n + 1) / 2); sum != want {
				t.Fatalf("sum %d is %d, want %d", i, sum, want)
			}
		}
		type celsius float32
		highest, mask, product := []celsius{celsius(rank), celsius(-rank)}, []uint8{1 << rank}, []complex128{2i}
		check(t, errors.Join(comm.Allreduce(world, highest, atomics.Max), comm.Allreduce(world, mask, atomics.BitOr),
			comm.Allreduce(world, product, atomics.Product), comm.Allreduce(world, []int(nil), atomics.Min)))
		power := []complex128{1, 1i, -1, -1i}[n%4] * complex(math.Exp2(float64(n)), 0)
		if !slices.Equal(highest, []celsius{celsius(n - 1), 0}) || mask[0] != 1<<n-1 || product[0] != power {
			t.Errorf("got %v, %v and %v", highest, mask, product)
		}

		// This sum depends on the order of its terms.
		rounded := []float64{[]float64{1e16, 1, -1e16, 3}[rank%4]}
		check(t, comm.Allreduce(world, rounded, atomics.Sum))
		extremes := []float64{rounded[0], -rounded[0]}
		check(t, comm.Allreduce(world, extremes, atomics.Max))
		if extremes[0] != -extremes[1] {
			t.Errorf("the ranks have sums from %v to %v", -extremes[1], extremes[0])
		}
	})
}

func TestNobodyLeavesABarrierBeforeAllHaveEntered(t *testing.T) {
	everywhere(t, barrierHoldsEveryone)
	t.Run("spread_over_NUMA_nodes", func(t *testing.T) {
		ranks.Run(t, min(runtime.NumCPU(), 8), barrierHoldsEveryone, ranks.Bound(launch.Spread))
	})
}

func barrierHoldsEveryone(t *testing.T, world *comm.Comm) {
	directory := make([]byte, 512)
	if world.Rank() == 0 {
		copy(directory, t.TempDir())
	}
	check(t, world.Bcast(directory, 0))
	for late := range world.Size() {
		mark := filepath.Join(strings.TrimRight(string(directory), "\x00"), fmt.Sprint(late))
		if world.Rank() == late {
			time.Sleep(10 * time.Millisecond)
			check(t, os.WriteFile(mark, nil, 0o600))
		}
		check(t, world.Barrier())
		if _, err := os.Stat(mark); err != nil {
			t.Errorf("left the barrier before rank %d entered it", late)
		}
	}
	check(t, world.Barrier())
}

func TestDisagreementFailsOnAllRanksAndChangesNothing(t *testing.T) {
	ranks.Run(t, 5, func(t *testing.T, world *comm.Comm) {
		for odd := range world.Size() {
			pick := func(usual, other int) int {
				if world.Rank() == odd {
					return other
				}
				return usual
			}
			for _, length := range []int{0, 9, 600 << 10} {
				send := bytes.Repeat([]byte{1}, pick(8, length))
				recv := make([]byte, len(send)*world.Size())
				wantError(t, world.Allgather(send, recv), comm.ErrMismatch, fmt.Sprint("Allgather of ", len(send), " bytes"))
				wantError(t, world.Bcast(recv, 1), comm.ErrMismatch)
				if slices.Contains(recv, 1) {
					t.Error("a failed Allgather wrote its result")
				}
			}
			wantError(t, world.Bcast(nil, pick(0, 1)), comm.ErrMismatch, "from rank")
			wantError(t, comm.Allreduce(world, []int{1}, atomics.Op(pick(int(atomics.Sum), int(atomics.Min)))), comm.ErrMismatch)

			short, badRoot := world.Allgather([]byte{1}, make([]byte, pick(5, 4))), world.Bcast(nil, pick(0, 5))
			if world.Rank() == odd {
				wantError(t, short, comm.ErrArgument, "5 bytes, not 4")
				wantError(t, badRoot, comm.ErrRank, "root 5")
				wantError(t, comm.Allreduce(world, []float64{1}, atomics.Sum), comm.ErrMismatch)
				wantError(t, world.Bcast(nil, 0), comm.ErrMismatch)
			} else {
				wantError(t, short, comm.ErrMismatch, fmt.Sprint("rank ", odd))
				wantError(t, badRoot, comm.ErrMismatch, fmt.Sprint("rank ", odd))
				wantError(t, comm.Allreduce(world, []int64{1}, atomics.Sum), comm.ErrMismatch)
				wantError(t, world.Barrier(), comm.ErrMismatch, "Barrier")
			}
			check(t, exchange(world, odd, 100))
		}
		wantError(t, comm.Allreduce(world, []float64{1}, atomics.BitAnd), comm.ErrArgument, "bit and")
		wantError(t, comm.Allreduce(world, []int{1}, atomics.Replace), comm.ErrArgument, "replace")
	})
}

func TestCommunicatorsWorkAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, world *comm.Comm) {
		var goroutines sync.WaitGroup
		for i := range 4 {
			dup, err := world.Dup()
			check(t, err)
			goroutines.Go(func() {
				for round := range 60 {
					if err := exchange(dup, i<<8|round, round*round*i); err != nil {
						t.Error(err)
					}
				}
			})
		}
		goroutines.Wait()
	})
}

func TestSmallCollectivesAllocateNothing(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		send, recv, sum := make([]byte, 200), make([]byte, 400), []int{1}
		if allocations := testing.AllocsPerRun(1000, func() {
			check(t, errors.Join(world.Allgather(send, recv), world.Barrier(), world.Bcast(send, 1), comm.Allreduce(world, sum, atomics.Max)))
		}); allocations != 0 {
			t.Errorf("%v allocations in each round", allocations)
		}
	})
}
