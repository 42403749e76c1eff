package comm_test

import (
	"testing"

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
