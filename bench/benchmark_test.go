package bench

import (
	"flag"
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/launch/join"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/wire"
)

// With -bench, the test binary starts itself as two bound ranks. Rank 0 runs the
// benchmarks, so profiles are the origin's, and tells the other what to join in.
//
//	go test ./bench -run '^$' -bench Cells/create/put_8B -cpuprofile cpu.out
//	SHMRMA_ROUTES=tcp go test ./bench -run '^$' -bench TCP

func BenchmarkCells(b *testing.B)  { eachFlavor(b, cellsKind) }
func BenchmarkShapes(b *testing.B) { eachFlavor(b, shapesKind) }
func BenchmarkSweep(b *testing.B)  { eachFlavor(b, sweepKind) }
func BenchmarkScale(b *testing.B)  { eachFlavor(b, scaleKind) }

func BenchmarkTCP(b *testing.B) {
	if config, _ := settings.Load(); config.Routes != 1<<settings.TCP {
		b.Skip("needs SHMRMA_ROUTES=tcp")
	}
	lead(b, order{kind: tcpKind})
}

const finished, cellsKind, sweepKind, scaleKind, tcpKind, shapesKind = 0, 1, 2, 3, 4, 5

var kinds = []func(Options) (*Benchmark, error){cellsKind: Cells, sweepKind: Sweep, scaleKind: Scale, tcpKind: TCP, shapesKind: Shapes}

type order struct{ kind, flavor int }

var world *comm.Comm

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		m.Run()
		return
	}
	if !join.Launched() {
		job, err := launch.NewJob(2, os.Args)
		must(err)
		must(job.RunInForeground())
		return
	}
	var err error
	world, err = comm.Init()
	must(err)
	if world.Rank() == 0 {
		m.Run()
		must(world.Bcast(wire.Bytes(&order{kind: finished}), 0))
		return
	}
	for {
		var o order
		if must(world.Bcast(wire.Bytes(&o), 0)); o.kind == finished {
			return
		}
		must(o.run(follow))
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (o order) run(meter measure.Meter) error {
	benchmark, err := kinds[o.kind](Options{Flavors: string(measure.Flavors[o.flavor])})
	if err != nil {
		return err
	}
	return benchmark.checked.RunWith(world, meter)
}

func eachFlavor(b *testing.B, kind int) {
	for i, flavor := range measure.Flavors {
		b.Run(string(flavor), func(b *testing.B) { lead(b, order{kind, i}) })
	}
}

// lead makes a sub-benchmark of each measurement. One that is filtered out runs a single iteration.
func lead(b *testing.B, o order) {
	must(world.Bcast(wire.Bytes(&o), 0))
	must(o.run(func(c *comm.Comm, _ time.Duration, trials []measure.Trial) ([]measure.Sample, error) {
		samples := iterate(c, trials, 1)
		b.Run(trials[0].Name, func(b *testing.B) {
			b.ReportAllocs()
			n := b.N
			must(c.Bcast(wire.Bytes(&n), 0))
			samples = iterate(c, trials, n)
			b.ReportMetric(samples[0].Nanoseconds, "ns/op")
			for i, other := range samples[1:] {
				b.ReportMetric(other.Nanoseconds, fmt.Sprintf("%s-ns/op", trials[i+1].Name))
				b.ReportMetric(samples[0].Nanoseconds/other.Nanoseconds, "times-"+trials[i+1].Name)
			}
		})
		return samples, c.Bcast(wire.Bytes(new(int)), 0)
	}))
}

func follow(c *comm.Comm, _ time.Duration, trials []measure.Trial) (samples []measure.Sample, err error) {
	for n := 1; n > 0 && err == nil; err = c.Bcast(wire.Bytes(&n), 0) {
		samples = iterate(c, trials, n)
	}
	return samples, err
}

func iterate(c *comm.Comm, trials []measure.Trial, n int) []measure.Sample {
	samples := make([]measure.Sample, len(trials))
	for i, trial := range trials {
		batches, each := 1, n
		if trial.Single {
			batches, each = n, 1
		}
		for range batches {
			batch, err := trial.Run(c, each)
			must(err)
			samples[i].Nanoseconds += float64(batch.Elapsed) / float64(n)
		}
	}
	return samples
}
