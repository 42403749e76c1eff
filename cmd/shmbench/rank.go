package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/benchmark"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

const (
	// patience is how long a rank that has failed waits to hear whether the others have too.
	patience = 2 * time.Second
	// writingTime is how long rank 0 may take to write what has been measured, once the run has ended.
	writingTime = 20 * time.Second
)

// runAsRank joins the job even with an invalid request, so that one rank can speak for all.
func runAsRank(r *request, invalid error) (status int) {
	world, err := comm.Init()
	var verdicts *comm.Comm
	if err == nil {
		verdicts, err = world.Dup()
	}
	switch {
	case err != nil:
		complain(cmp.Or(invalid, err))
		return failed
	case invalid != nil:
		complainOnce(verdicts, invalid)
		return misused
	}
	ctx, stop := interruptible()
	defer stop()
	err = r.run(ctx, world)
	switch {
	case ctx.Err() != nil:
		leaveInterrupted(verdicts, err)
		return interruptedStatus(ctx)
	case err != nil:
		complainOnce(verdicts, err)
		return failed
	}
	awaitOthers(verdicts)
	return interruptedStatus(ctx)
}

// awaitOthers is where ranks without a part sleep. A failure is for its own rank to tell.
func awaitOthers(verdicts *comm.Comm) {
	_, _ = firstToFail(verdicts, false)
	_ = verdicts.Barrier()
}

// stayingTime is how long a rank waits for the others at the end. They stay until rank 0 has
// written, since a launcher may kill all once one has exited.
func stayingTime(c *comm.Comm) time.Duration {
	if c.Rank() == 0 {
		return patience
	}
	return writingTime
}

func leaveInterrupted(verdicts *comm.Comm, err error) {
	if verdicts.Rank() == 0 && err != nil && !errors.Is(err, context.Canceled) {
		complain(err)
	}
	met := make(chan struct{})
	go func() { awaitOthers(verdicts); close(met) }()
	select {
	case <-met:
	case <-time.After(stayingTime(verdicts)):
	}
}

func firstToFail(verdicts *comm.Comm, hasFailed bool) (rank int, err error) {
	first := []int{verdicts.Size()}
	if hasFailed {
		first[0] = verdicts.Rank()
	}
	err = comm.Allreduce(verdicts, first, atomics.Min)
	return first[0], err
}

// complainOnce prints an error that several ranks have on only the first of them. No
// rank exits before that, since a launcher may then kill the rest.
func complainOnce(verdicts *comm.Comm, failure error) {
	agreed := make(chan bool, 1)
	go func() {
		first, err := firstToFail(verdicts, true)
		agreed <- err == nil && first != verdicts.Rank()
	}()
	select {
	case anotherSpeaks := <-agreed:
		if !anotherSpeaks && (verdicts.Rank() == 0 || !errors.Is(failure, comm.ErrPeerLost)) {
			complain(failure)
		}
		_ = verdicts.Barrier() // fails if a rank has gone, which ends the wait just as well
	case <-time.After(patience):
		complain(fmt.Errorf("rank %d: %w", verdicts.Rank(), failure))
	}
}

func (r *request) run(ctx context.Context, world *comm.Comm) error {
	measured, err := r.measure(ctx, world)
	if measured == nil || r.plot == "" {
		return err
	}
	var svg bytes.Buffer
	unplotted := measured.Write(&svg, report.SVG)
	if unplotted == nil {
		unplotted = os.WriteFile(r.plot, svg.Bytes(), 0o666)
	}
	if errors.Is(err, context.Canceled) {
		return cmp.Or(unplotted, err)
	}
	return errors.Join(err, unplotted)
}

// whileRead drops what its reader has left, so that `| head` changes neither the plot nor the status.
type whileRead struct{ out io.Writer }

func (w whileRead) Write(text []byte) (int, error) {
	n, err := w.out.Write(text)
	if errors.Is(err, syscall.EPIPE) {
		return len(text), nil
	}
	return n, err
}

func (r *request) measure(ctx context.Context, world *comm.Comm) (*report.Report, error) {
	format, _ := report.ParseFormat(r.format) // parse has checked it
	out := benchmark.Output{Rows: whileRead{os.Stdout}, Format: format, Notes: os.Stderr}
	if line := newStatusLine(); world.Rank() == 0 && line.visible {
		defer line.erase()
		out.Rows, out.Notes, out.Progress = line.below(out.Rows), line.below(os.Stderr), line.bar()
	}
	return r.benchmark.Stream(ctx, world, out)
}
