package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/benchmark"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

// ownJobs runs each benchmark as a command of its own, so that no failure of one reaches the next.
type ownJobs struct{ *pageRequest }

func (ownJobs) leads() bool                              { return true }
func (j ownJobs) size() int                              { return j.ranks }
func (ownJobs) agree(_ context.Context, own error) error { return own }
func (ownJobs) leave()                                   {}

func (j ownJobs) arguments(s step) []string {
	ranks, bind := j.ranks, j.placement.String()
	switch {
	case s.name == "cells":
		ranks = 2
	case s.name == "matrix" && ranks > mostInMatrix:
		ranks = mostInMatrix
		if !j.flags.Changed("bind") {
			bind = "spread" // so that every NUMA node is in the sample
		}
	}
	arguments := []string{s.name, "--format=json", fmt.Sprint("--ranks=", ranks), "--bind=" + bind}
	o := s.options(j.options)
	for flag, value := range map[string]string{"--batch=": (*duration)(&o.Batch).String(), "--flavor=": o.Flavors, "--cell=": o.Operations} {
		if value != "" {
			arguments = append(arguments, flag+value)
		}
	}
	return arguments
}

func (j ownJobs) measure(ctx context.Context, s step) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	var output, diagnostics strings.Builder
	cmd := exec.CommandContext(ctx, self, j.arguments(s)...)
	cmd.Stdout, cmd.Stderr = &output, &diagnostics
	// In this process's group it would get a Ctrl-C twice, and the second kills its ranks.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, writingTime
	err = cmd.Run()
	var complaints []error
	for line := range strings.Lines(diagnostics.String()) {
		if complaint, ours := strings.CutPrefix(line, "shmbench: "); ours && err != nil {
			complaints = append(complaints, errors.New(strings.TrimSpace(complaint)))
		} else {
			fmt.Fprint(os.Stderr, line)
		}
	}
	if err != nil {
		err = cmp.Or(context.Cause(ctx), errors.Join(complaints...), err)
	}
	return output.String(), err
}

// A launchedJob runs the benchmarks on the ranks that a launcher has started.
type launchedJob struct {
	options              benchmark.Options
	world, control, exit *comm.Comm // a rank may be left in a collective of the first two
}

// scattered marks a failure after which the ranks cannot go on together.
type scattered struct{ error }

func isScattered(err error) bool {
	_, is := errors.AsType[scattered](err)
	return is
}

func (j launchedJob) leads() bool { return j.world.Rank() == 0 }
func (j launchedJob) size() int   { return j.world.Size() }

// sampled chooses some of the ranks at even distances, starting with rank 0.
func sampled(rank, size, some int) bool { return rank*some%size < some }

func (j launchedJob) measure(ctx context.Context, s step) (string, error) {
	planned, err := s.plan(s.options(j.options))
	if err != nil {
		return "", err
	}
	color := 0
	if s.name == "matrix" && !sampled(j.world.Rank(), j.size(), mostInMatrix) {
		color = comm.Undefined
	}
	members, err := j.world.WithContext(ctx).Split(color, 0)
	if err != nil || color == comm.Undefined {
		return "", err
	}
	measured, err := planned.Stream(ctx, members, benchmark.Output{})
	if err != nil && ctx.Err() != nil { // the measurement may still be running
		err = scattered{context.Cause(ctx)}
	}
	var output bytes.Buffer
	if measured != nil {
		err = cmp.Or(err, measured.Write(&output, report.JSON))
	}
	return output.String(), err
}

func (j launchedJob) agree(ctx context.Context, own error) error {
	var complaint string
	switch {
	case isScattered(own):
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_ = j.control.WithContext(ended).Barrier() // fails at once, here and for those who wait
		return own
	case own != nil: // the others may be waiting for this rank in the benchmark
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
		complaint = own.Error()
	}
	complaints, err := comm.Allgather(j.control.WithContext(ctx), []byte(complaint), nil)
	if err != nil {
		if own != nil && !j.leads() && errors.Is(err, context.DeadlineExceeded) { // rank 0 will not learn why
			complain(fmt.Errorf("rank %d: %w", j.world.Rank(), own))
		}
		return scattered{cmp.Or(own, err)}
	}
	for rank, complaint := range complaints {
		if own == nil && len(complaint) > 0 {
			return fmt.Errorf("rank %d: %s", rank, complaint)
		}
	}
	return own
}

// leave keeps the ranks, so that rank 0 blames an interrupt and not their loss.
func (j launchedJob) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), stayingTime(j.exit))
	defer cancel()
	_ = j.exit.WithContext(ctx).Barrier() // fails if a rank has gone, which ends the wait just as well
}
