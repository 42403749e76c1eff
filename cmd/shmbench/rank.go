package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cheggaaa/pb/v3"
	"golang.org/x/term"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/bench"
	"github.com/shmrma/shmrma/comm"
)

// patience is how long a rank that has failed waits to hear whether the others have too.
const patience = 2 * time.Second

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
	if err := r.run(world); err != nil {
		complainOnce(verdicts, err)
		return failed
	}
	_, _ = firstToFail(verdicts, false) // ranks without a part sleep here; a failure is for its own rank to tell
	_ = verdicts.Barrier()
	return 0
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

func (r *request) run(world *comm.Comm) error {
	report, err := r.measure(world)
	if report == nil {
		return err
	}
	if err := report.Write(os.Stdout, r.format); err != nil || r.plot == "" {
		return err
	}
	var svg bytes.Buffer
	if err := report.Write(&svg, "svg"); err != nil {
		return err
	}
	return os.WriteFile(r.plot, svg.Bytes(), 0o666)
}

func (r *request) measure(world *comm.Comm) (*bench.Report, error) {
	if world.Rank() != 0 || !term.IsTerminal(int(os.Stderr.Fd())) {
		return r.benchmark.Run(world, nil)
	}
	// A static bar draws only when told to, so no goroutine wakes during a measurement.
	bar := pb.ProgressBarTemplate(`measuring {{percent . "%.0f%%"}} {{bar .}} {{counters .}}`).New(0).
		Set(pb.Static, true).Set(pb.CleanOnFinish, true).Start()
	defer func() { bar.Finish().Write() }()
	return r.benchmark.Run(world, func(done, total int) {
		bar.SetTotal(int64(total)).SetCurrent(int64(done)).Write()
	})
}
