package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/benchmark"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

const (
	// patience is how long a rank that has failed waits to hear whether the others have too.
	patience = 2 * time.Second
	// writingTime is how long an interrupted rank waits for rank 0 to write what has been measured.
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
		return interrupted
	case errors.Is(err, syscall.EPIPE): // as after `| head`
		return unread
	case err != nil:
		complainOnce(verdicts, err)
		return failed
	}
	if awaitOthers(verdicts); ctx.Err() != nil {
		return interrupted
	}
	return 0
}

// interruptible returns a context that SIGINT and SIGTERM end.
func interruptible() (context.Context, context.CancelFunc) {
	// Ctrl-C also ends whatever reads the output, and that must not cost the plot.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGINT) { // as it is in a shell's background job
		signals = append(signals, syscall.SIGINT)
	}
	return signal.NotifyContext(context.Background(), signals...)
}

// awaitOthers is where ranks without a part sleep. A failure is for its own rank to tell.
func awaitOthers(verdicts *comm.Comm) {
	_, _ = firstToFail(verdicts, false)
	_ = verdicts.Barrier()
}

// leaveInterrupted keeps the other ranks until rank 0 has written, since a launcher may kill all once one has exited.
func leaveInterrupted(verdicts *comm.Comm, err error) {
	limit := writingTime
	if verdicts.Rank() == 0 {
		limit = patience
		if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, syscall.EPIPE) {
			complain(err)
		}
	}
	met := make(chan struct{})
	go func() { awaitOthers(verdicts); close(met) }()
	select {
	case <-met:
	case <-time.After(limit):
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

func (r *request) measure(ctx context.Context, world *comm.Comm) (*report.Report, error) {
	format, _ := report.ParseFormat(r.format) // parse has checked it
	out := benchmark.Output{Rows: os.Stdout, Format: format, Notes: os.Stderr}
	if world.Rank() == 0 && term.IsTerminal(int(os.Stderr.Fd())) {
		bar := newProgressBar()
		defer bar.erase()
		out.Rows, out.Notes, out.Progress = aboveBar{bar, os.Stdout}, aboveBar{bar, os.Stderr}, bar.show
	}
	return r.benchmark.Stream(ctx, world, out)
}
