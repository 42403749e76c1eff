package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/benchmark"
	"github.com/shmrma/shmrma/internal/benchmark/report"
	"github.com/shmrma/shmrma/internal/doctor"
	"github.com/shmrma/shmrma/internal/launch/join"
)

// mostInMatrix bounds its time, since pairs grow with the square: 64 ranks make 2,016.
const mostInMatrix = 64

// A pageRequest is what `shmbench report` is asked for.
type pageRequest struct {
	*request
	flags  *pflag.FlagSet
	output string
	limit  duration
}

func (r *request) pageCommand() *cobra.Command {
	p := &pageRequest{request: r, limit: duration(5 * time.Minute)}
	c := r.command("report", "Gather doctor, cells, matrix and scale in one HTML page", rankPerCore, func(o benchmark.Options) (*benchmark.Benchmark, error) {
		if p.flags.Changed("format") || p.flags.Changed("plot") {
			return nil, errors.New("report takes neither --format nor --plot; name its HTML file with -o")
		}
		if p.flags.Changed("output") && p.output == "" {
			return nil, errors.New("invalid --output \"\"; expected a file name")
		}
		r.page = p
		return benchmark.Cells(o) // which checks the options
	})
	c.Long = `Report examines this machine as shmrma doctor does, times cells, matrix and scale, and
writes one HTML page with their plots and numbers. The page needs no other file.

After a failure or Ctrl-C the page has the rest, and the reason. Such a page never
replaces an existing file: it goes beside that, as NAME.incomplete.html.`
	c.Example = "  shmbench report\n  mpiexec -n 48 -bind-to core shmbench report -o node.html"
	p.flags = c.Flags()
	p.flags.StringVarP(&p.output, "output", "o", "", "the HTML `file`, or - for standard output (default shmbench-HOST.html)")
	p.flags.Var((*list)(&r.options.Flavors), "flavor", "of the cells: allocate, create, dynamic or all (default all)")
	p.flags.Var((*list)(&r.options.Operations), "cell", "names of cells, or their beginnings (default all)")
	p.flags.Var(&p.limit, "time-limit", "longest time of each part, which then keeps what it has")
	return c
}

// A step makes one part of the page.
type step struct {
	name string
	plan func(benchmark.Options) (*benchmark.Benchmark, error) // nil for doctor
}

// The matrix comes last, as the likeliest to be cut short.
var pageSteps = []step{{"doctor", nil}, {"cells", benchmark.Cells}, {"scale", benchmark.Scale}, {"matrix", benchmark.Matrix}}

// options narrows only the cells.
func (s step) options(o benchmark.Options) benchmark.Options {
	if s.name == "cells" {
		return o
	}
	return benchmark.Options{Batch: o.Batch}
}

// A crew is the processes that take the steps.
type crew interface {
	// leads reports whether this process writes the page.
	leads() bool
	size() int
	// measure returns the report as JSON, also what there is of it after a failure.
	measure(ctx context.Context, s step) (string, error)
	// agree returns the failure of any member. If they cannot go on together, it is [scattered].
	agree(ctx context.Context, own error) error
	leave()
}

func (p *pageRequest) run() (status int) {
	ctx, stop := interruptible()
	defer stop()
	c, err := p.gather(ctx)
	if err != nil {
		complain(err)
		return failed
	}
	defer c.leave()
	page := p.blankPage(c.size())
	if c.leads() {
		err = page.open(p.output)
	}
	err = c.agree(ctx, err)
	complete := err == nil && p.fill(ctx, c, page)
	if !c.leads() {
		return 0 // whatever has happened, or a launcher would kill rank 0 before it has written
	}
	if err != nil {
		complain(err)
		return misused
	}
	if err := page.finish(complete); err != nil {
		complain(err)
		return failed
	}
	if complete {
		return 0
	}
	return cmp.Or(interruptedStatus(ctx), failed)
}

func (p *pageRequest) gather(ctx context.Context) (crew, error) {
	if !join.Launched() {
		return ownJobs{p}, nil
	}
	world, err := comm.InitContext(ctx)
	if err != nil || world.Size() == 1 { // as when a scheduler gives one task all cores
		return ownJobs{p}, err
	}
	control, err := world.Dup()
	if err != nil {
		return nil, err
	}
	exit, err := world.Dup()
	return launchedJob{p.options, world, control, exit}, err
}

func (p *pageRequest) blankPage(ranks int) *pageFile {
	page := &pageFile{command: filepath.Base(os.Args[0]) + " " + shellquote.Join(os.Args[1:]...)}
	for _, s := range pageSteps {
		part := report.Part{Name: s.name, Command: "shmbench " + s.name, Problem: "the run was killed before this part had ended"}
		switch {
		case s.plan == nil:
			part.Command = "shmrma doctor"
		case s.name == "matrix" && ranks > mostInMatrix:
			part.Note = fmt.Sprintf("To bound the time, this is a sample of %d of the %d ranks. That command times them all.", mostInMatrix, ranks)
		}
		page.parts = append(page.parts, part)
	}
	return page
}

// fill takes the steps in turn, and goes on after a failure if the crew can.
func (p *pageRequest) fill(ctx context.Context, c crew, page *pageFile) (complete bool) {
	complete = true
	var ended error
	for i, s := range pageSteps {
		part := &page.parts[i]
		if ended = cmp.Or(ended, context.Cause(ctx)); ended != nil {
			part.Problem, complete = "not run: "+ended.Error(), false
			continue
		}
		if c.leads() {
			fmt.Fprintf(os.Stderr, "%d of %d: %s\n", i+1, len(pageSteps), s.name)
		}
		var err error
		part.Output, err = p.take(ctx, c, s)
		part.Problem = ""
		if err = c.agree(ctx, err); isScattered(err) && ctx.Err() == nil {
			ended = fmt.Errorf("the launcher's ranks could not go on together after %s", s.name)
		}
		if err != nil {
			part.Problem, complete = err.Error(), false
		}
		if c.leads() {
			if err != nil {
				complain(fmt.Errorf("%s: %w", s.name, err))
			}
			_ = page.saveDraft() // finish tries again, and tells
		}
	}
	return complete
}

func (p *pageRequest) take(ctx context.Context, c crew, s step) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(p.limit), fmt.Errorf("stopped after %v; --time-limit allows more", &p.limit))
	defer cancel()
	if s.plan != nil {
		return c.measure(ctx, s)
	}
	if !c.leads() {
		return "", nil
	}
	var text bytes.Buffer
	err := doctor.Examine(ctx, &text, doctor.Builds(func(string) string { return "make mpi" }))
	return text.String(), err
}
