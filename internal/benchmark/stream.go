package benchmark

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

// Output says where rank 0 shows a run while it goes on. Each field may be zero. All ranks give the same format.
type Output struct {
	Rows     io.Writer             // takes the report, a row at a time
	Format   report.Format         // of Rows
	Notes    io.Writer             // takes the routes of the cells, for which their CSV has no column
	Progress func(done, total int) // is called between measurements
}

// Stream is [Benchmark.Run], but writes each row as it is measured.
//
// If ctx ends or a measurement fails, it completes the output, marks it as interrupted or failed,
// and returns the report so far beside the error. A failure before the first row leaves neither.
// It does not wait for a measurement that ctx has cut short: that goes on unseen and still uses
// world, so the process should then exit.
func (b *Benchmark) Stream(ctx context.Context, world *comm.Comm, out Output) (*report.Report, error) {
	s, r, err := b.start(world)
	if err != nil {
		return nil, err
	}
	s.SideBySide = out.Format == report.Table // whose lines need all flavors, while programs read flavor by flavor
	ended := make(chan error, 2)              // by the run, and by a write
	live := &liveReport{report: r, failed: ended}
	if r != nil {
		if out.Rows != nil {
			live.writer = report.NewWriter(r, out.Format, out.Rows, cmp.Or(out.Notes, io.Discard))
		}
		live.follow(s, out.Progress)
	}
	go func() { ended <- b.run(s) }()
	var ending report.Ending
	select {
	case err = <-ended:
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch {
	case r == nil:
		return nil, err
	case err != nil && ctx.Err() != nil: // a peer that has heard of it first may have left
		ending, err = report.Interrupted, ctx.Err()
	case err != nil:
		ending = report.Failed
	}
	r, unwritten := live.end(ending)
	if ending == report.Interrupted {
		return r, cmp.Or(unwritten, err)
	}
	return r, cmp.Or(err, unwritten)
}

// start returns this rank's session and, on rank 0, an empty report.
func (b *Benchmark) start(world *comm.Comm) (*measure.Session, *report.Report, error) {
	if world.Size() < 2 {
		return nil, nil, fmt.Errorf("a benchmark needs at least 2 ranks, and the job has %d", world.Size())
	}
	s := &measure.Session{World: world, Batch: b.batch}
	places, err := s.Places()
	if err != nil || world.Rank() != 0 {
		return s, nil, err
	}
	return s, &report.Report{View: b.view, Machine: report.Machine(), Places: places, Flavors: b.flavors}, nil
}

// A liveReport grows on the goroutine that measures, so that nothing is written during a batch, until another ends it.
type liveReport struct {
	mu     sync.Mutex
	report *report.Report
	writer *report.Writer // may be nil
	failed chan<- error   // takes the first error of writer
	over   bool
}

func (l *liveReport) follow(s *measure.Session, progress func(done, total int)) {
	r := l.report
	s.Advised = func(a measure.Advice) { l.unlessOver(func() { r.Advice = append(r.Advice, a) }) }
	s.Measured = func(result measure.Result) {
		l.unlessOver(func() {
			if r.Results = append(r.Results, result); l.writer == nil {
				return
			}
			if err := l.writer.Flush(); err != nil {
				l.writer = nil
				l.failed <- err
			}
		})
	}
	if progress != nil {
		s.Progress = func(done, total int) { l.unlessOver(func() { progress(done, total) }) }
	}
}

func (l *liveReport) unlessOver(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.over {
		change()
	}
}

func (l *liveReport) end(ending report.Ending) (*report.Report, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.report
	l.over, r.Ending = true, ending
	if ending == report.Failed {
		if r.Advice = nil; len(r.Results) == 0 {
			return nil, nil
		}
	}
	if l.writer == nil {
		return l.report, nil
	}
	return l.report, l.writer.Close()
}
