package comparison

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/shmrma/shmrma/internal/benchmark/choice"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/benchmark/report"
	"github.com/shmrma/shmrma/internal/settings"
)

// SiteOptions are the flags of `shmbench compare`. Commands are split as a shell would.
type SiteOptions struct {
	Shmbench                 string // the path of that command; shmrma lies beside it, or on PATH
	MPICC, Launcher, Folder  string
	Flavors, Cells, Subjects string
	Rounds                   int
	TimeLimit                time.Duration
	Format, Plot             string
}

// A Site is the comparison of `shmbench compare`: one library, as its users run it.
type Site struct {
	options            SiteOptions
	scope              scope
	format             report.Format
	compiler, launcher []string
}

// NewSite checks the options, and runs nothing.
func NewSite(o SiteOptions) (*Site, error) {
	o.TimeLimit = cmp.Or(o.TimeLimit, time.Minute)
	s, invalid := &Site{options: o}, make([]error, 4)
	s.scope.flavors, invalid[0] = choice.Names("flavor", cmp.Or(o.Flavors, choice.All), measure.ShapeFlavors)
	s.scope.cells, invalid[1] = choice.Prefixes("cell", cmp.Or(o.Cells, choice.Join(measure.CellNames())), allCells)
	s.scope.subjects, invalid[2] = choice.Names("subject", cmp.Or(o.Subjects, choice.All), []subject{goAPI, insideMPI})
	s.format, invalid[3] = report.ParseFormat(cmp.Or(o.Format, string(report.Table)))
	if s.options.Rounds = cmp.Or(o.Rounds, 3); o.Rounds == 0 && s.format == report.Go {
		s.options.Rounds = 6 // the fewest samples for which benchstat gives an interval
	}
	s.scope.flavors = slices.DeleteFunc(slices.Clone(s.scope.flavors), func(f measure.Flavor) bool { return len(s.scope.cellsOf(f)) == 0 })
	if invalid[0] == nil && invalid[1] == nil && len(s.scope.flavors) == 0 {
		invalid[0] = fmt.Errorf("none of these cells is timed on %s windows; allocmem has only the shapes, and life_attachment needs dynamic", o.Flavors)
	}
	if o.Rounds < 0 {
		invalid = append(invalid, fmt.Errorf("invalid --rounds %d; expected 1 or more", o.Rounds))
	}
	if o.TimeLimit < 0 {
		invalid = append(invalid, fmt.Errorf("invalid --time-limit %v; expected a time above zero", o.TimeLimit))
	}
	var err error
	if s.compiler, err = splitCommand(cmp.Or(o.MPICC, "mpicc")); err != nil {
		invalid = append(invalid, fmt.Errorf("no C compiler for MPI: %w; load the MPI's module, or name its compiler with --mpicc", err))
	}
	if o.Launcher != "" {
		if s.launcher, err = splitCommand(o.Launcher); err == nil {
			s.launcher, err = withTwoRanks(s.launcher)
		}
		if err != nil {
			invalid = append(invalid, fmt.Errorf("invalid --launcher %q: %w", o.Launcher, err))
		}
	}
	return s, errors.Join(invalid...)
}

// Run writes results as they come, also if ctx ends. A failure of the library alone is a result, and no error.
func (s *Site) Run(ctx context.Context, out, notes io.Writer, progress func(string)) error {
	scratch, err := makeSharedFolder(s.options.Folder)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	r := &results{scope: s.scope, contest: contest{rounds: s.options.Rounds, progress: progress}, notes: notes}
	contestants, err := s.prepare(ctx, scratch, r)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	w := newWriter(s.format, out, r)
	r.sampled, r.failed, r.warn = w.sampled, r.noteFailure, r.addWarning
	w.head()
	for _, flavor := range s.scope.flavors {
		for _, b := range s.scope.blocks(flavor) {
			if err == nil {
				err = r.run(ctx, b, contestants)
			}
		}
	}
	r.interrupted = ctx.Err() != nil
	return errors.Join(cmp.Or(err, r.verdict()), w.end(), save(s.options.Plot, r.writeSVG))
}

// makeSharedFolder avoids /tmp, which other nodes do not see.
func makeSharedFolder(parent string) (folder string, err error) {
	const pattern = ".shmbench-compare-"
	if folder, err = os.MkdirTemp(cmp.Or(parent, "."), pattern); err != nil && parent == "" && os.Getenv("HOME") != "" {
		folder, err = os.MkdirTemp(os.Getenv("HOME"), pattern)
	}
	if err != nil {
		return "", fmt.Errorf("no folder for the programs: %w; name one that the ranks can see with --dir", err)
	}
	return filepath.Abs(folder)
}

// prepare compiles the programs, tries the launcher and the engine, and notes the conditions in r.
func (s *Site) prepare(ctx context.Context, scratch string, r *results) ([]contestant, error) {
	if paths := scratch + " or " + s.options.Shmbench; strings.Contains(paths, "=") {
		return nil, fmt.Errorf("env would take the = in %s for a setting; use other folders, as with --dir", paths)
	}
	r.progress("compiling with " + s.compiler[0])
	m, err := s.library(ctx, scratch)
	if err != nil {
		return nil, err
	}
	set := []string{disable + "=1 for the MPI alone"}
	if m.isOpenMPI() && os.Geteuid() == 0 {
		m.environment, set = slices.Concat(asRoot, m.environment), append(set, asRoot...)
	}
	r.progress("trying " + shellquote.Join(m.launcher...))
	job, err := m.checkLaunch(ctx, s.options.TimeLimit)
	if err != nil && !errors.Is(err, errLaunch) {
		err = fmt.Errorf("%w\nthe launcher (--launcher) must belong to %s, and start within --time-limit; its nodes must see %s (--dir)",
			err, s.compiler[0], filepath.Dir(scratch))
	}
	if err != nil {
		return nil, err
	}

	contestants := []contestant{{runner{peer, m.name}, m, "", s.options.TimeLimit}}
	inGo := contestant{runner{subject: goAPI}, m, s.options.Shmbench, s.options.TimeLimit}
	if slices.Contains(s.scope.subjects, goAPI) {
		contestants = append(contestants, inGo)
	}
	if slices.Contains(s.scope.subjects, insideMPI) {
		r.progress("trying the engine in " + m.name)
		switch engine, err := s.engine(ctx, m); {
		case err == nil:
			contestants = append(contestants, engine)
		case len(contestants) == 1 || ctx.Err() != nil:
			return nil, err
		default:
			r.addWarning(fmt.Sprintf("only the Go API is compared with %s: %v", m.name, err))
		}
	}
	for _, c := range contestants {
		r.runners = append(r.runners, c.runner)
	}

	ranks, apart := describePair(job.places[0], job.places[1])
	r.places, r.facts = job.places, append(machineOf(ctx, job.places[0].Host, inGo), report.Facts{
		{Key: "mpi", Value: m.name},
		{Key: "mpicc", Value: shellquote.Join(m.compiler...)},
		{Key: "launcher", Value: shellquote.Join(m.launcher...)},
		{Key: "sets", Value: strings.Join(append(set, overridden()...), ", ")},
		{Key: "ranks", Value: ranks},
		{Key: "rounds", Value: strconv.Itoa(r.rounds)},
	}...)
	if !apart {
		r.addWarning("ranks: " + ranks + ". Expect slow and unsteady times; " +
			"give the launcher --bind-to core (mpiexec) or --cpu-bind=cores (srun)")
	}
	if isOurLibrary(job.preloaded) {
		r.addWarning("the launcher preloads shmrma even into the MPI alone, whose calls pass through it and take a little longer")
	}
	return contestants, ctx.Err()
}

func (s *Site) library(ctx context.Context, scratch string) (*mpi, error) {
	m, err := newMPI(ctx, s.compiler, scratch)
	if err != nil {
		return nil, err
	}
	if err := m.compile(ctx, s.scope.cells); err != nil {
		return nil, err
	}
	if m.launcher = s.launcher; m.launcher == nil {
		if m.launcher, err = m.findLauncher(); err != nil {
			return nil, fmt.Errorf("%w; name the MPI's launcher with --launcher", err)
		}
	}
	return m, nil
}

// engine fails only if the engine will serve no window in this library. A crash is for the table to show.
func (s *Site) engine(ctx context.Context, m *mpi) (contestant, error) {
	shmrma, err := findProgram(filepath.Join(filepath.Dir(s.options.Shmbench), "shmrma"))
	if err != nil {
		if shmrma, err = findProgram("shmrma"); err != nil {
			return contestant{}, fmt.Errorf("there is no shmrma beside %s or on PATH; in shmrma's source folder, run: make all mpi MPICC=%s",
				s.options.Shmbench, shellquote.Join(m.compiler[0]))
		}
	}
	c := contestant{runner{insideMPI, m.name}, m, shmrma, s.options.TimeLimit}
	if err := c.follow(ctx, new(transcript), "", true, "check", "window"); errors.Is(err, errNotServed) {
		return c, err
	}
	return c, ctx.Err()
}

// overridden lists what the caller's environment has, and the runs do not.
func overridden() (list []string) {
	if isOurLibrary(os.Getenv("LD_PRELOAD")) {
		list = append(list, "LD_PRELOAD without the module's library")
	}
	config, _ := settings.Load() // the command has checked them
	if config.Disable {
		list = append(list, disable+"=0 for the engine")
	}
	if config.Report || config.ReportJSON != "" {
		list = append(list, "no "+settings.Prefix+"REPORT, which slows the engine")
	}
	return list
}

// machineOf describes the ranks' node, which need not be the one that runs the launcher.
func machineOf(ctx context.Context, host string, inGo contestant) report.Facts {
	facts := report.Machine()
	if own, _ := os.Hostname(); own == host {
		return facts
	}
	there, _ := inGo.runGo(ctx, "cells", measure.Allocate, "put_8B") // its failure will be in the table
	for i, f := range facts {
		if f.OfNode() {
			text, _ := there.Machine[f.Key].(string)
			facts[i].Value = cmp.Or(text, "unknown")
		}
	}
	return facts
}
