package comm_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
)

// All ranks must make the same number of calls, so give a count:
//
//	go test ./comm -exec "shmrma run -n 2" -run '^$' -bench . -benchtime 200000x
func BenchmarkCollectives(b *testing.B) {
	world, err := comm.Init()
	check(b, err)
	send, recv, sum := make([]byte, 200), make([]byte, 200*world.Size()), []float64{0}
	measure := func(name string, collective func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			check(b, world.Barrier())
			for b.Loop() {
				if err := collective(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	measure("Barrier", world.Barrier)
	measure("Allgather_200B", func() error { return world.Allgather(send, recv) })
	measure("Bcast_200B", func() error { return world.Bcast(send, 0) })
	measure("Allreduce_8B", func() error { return comm.Allreduce(world, sum, atomics.Sum) })
}

// BenchmarkAllreduce has a twin for MPI libraries in testdata/allreduce.c. Each length
// sets its own count, so that all ranks make the same calls:
//
//	go test ./comm -exec "shmrma run -n 2" -run '^$' -bench 'Allreduce$' -benchtime 1x
func BenchmarkAllreduce(b *testing.B) {
	world, err := comm.Init()
	check(b, err)
	for _, bytes := range []int{8, 4 << 10, 64 << 10, 1 << 20, 8 << 20, 64 << 20} {
		b.Run(fmt.Sprint(bytes, "B"), func(b *testing.B) {
			values, calls := make([]float64, bytes/8), min(2000, max(2, 32<<20/bytes))
			for i := range values {
				values[i] = float64(i)
			}
			times := make([]time.Duration, 9)
			for batch := range times {
				check(b, world.Barrier())
				start := time.Now()
				for range calls {
					if err := comm.Allreduce(world, values, atomics.Sum); err != nil {
						b.Fatal(err)
					}
				}
				times[batch] = time.Since(start)
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2])/float64(calls), "ns/op")
		})
	}
}
