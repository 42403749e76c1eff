package comparison

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/settings"
)

// A contestant is a runner with the means to launch it.
type contestant struct {
	runner
	mpi     *mpi   // nil if the Go API starts its own ranks
	command string // shmrma for the engine inside an MPI, and shmbench for the Go API
	limit   time.Duration
}

const disable = settings.Prefix + "DISABLE"

// job starts a program on two ranks. Settings go through env, as not every launcher passes them to another node.
func (c contestant) job(flavor measure.Flavor, verbose bool, program ...string) command {
	if c.mpi == nil {
		return command{words: program, limit: c.limit}
	}
	launcher, mark := c.mpi.launcher, "SHMBENCH_JOB="+c.mpi.folder
	variables := slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, settings.Prefix) })
	variables = append(variables, mark, settings.Prefix+"REPORT=0", settings.Prefix+"REPORT_JSON=", fmt.Sprint(settings.Prefix, "VERBOSE=", verbose))
	switch c.subject {
	case peer:
		variables = append(variables, disable+"=1")
		if flavor == measure.Allocate {
			launcher = slices.Concat(launcher, c.mpi.forAllocate)
		}
	case insideMPI:
		variables, program = append(variables, disable+"=0"), append([]string{c.command, "wrap"}, program...)
	case goAPI: // for launchers without PMI-1
		variables = append(variables, settings.Prefix+"RENDEZVOUS="+c.mpi.folder, "PMI_SIZE=2")
	}
	return command{words: slices.Concat(launcher, []string{"env"}, variables, program), environment: c.mpi.environment, limit: c.limit, mark: mark}
}

// follow runs a C program.
func (c contestant) follow(ctx context.Context, t *transcript, flavor measure.Flavor, verbose bool, program string, arguments ...string) error {
	job := c.job(flavor, verbose && c.subject == insideMPI, append([]string{filepath.Join(c.mpi.folder, program)}, arguments...)...)
	t.subject, job.read = c.subject, t.read
	_, err := job.run(ctx)
	return err
}

// checkLaunch has the library start a job without windows, and so learns its name.
func (m *mpi) checkLaunch(ctx context.Context, limit time.Duration) (*transcript, error) {
	t := new(transcript)
	err := contestant{runner: runner{subject: peer}, mpi: m, limit: limit}.follow(ctx, t, "", false, "check")
	if err == nil && len(t.places) != 2 {
		err = fmt.Errorf("%w: no rank has printed anything. Its last option must leave room for a program, and the ranks' output must not go to a file", errLaunch)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", shellquote.Join(m.launcher...), inFull(err))
	}
	m.name = t.library
	return t, nil
}

// A goReport is what shmbench prints as JSON.
type goReport struct {
	Machine map[string]any
	Ranks   []struct{ Host string }
	Results []struct {
		Cell, Route string
		Nanoseconds float64
	}
}

func (c contestant) runGo(ctx context.Context, suite string, flavor measure.Flavor, arguments ...string) (r goReport, err error) {
	job := c.job(flavor, false, append([]string{c.command, suite, "--format", "json", "--flavor", string(flavor)}, arguments...)...)
	job.limit *= time.Duration(len(arguments)) // it is read only at the end
	output, err := job.run(ctx)
	if err != nil {
		return r, err
	}
	if err := json.NewDecoder(strings.NewReader(withoutLabels(output))).Decode(&r); err != nil {
		return r, fmt.Errorf("cannot read the output of shmbench: %w", err)
	}
	if len(r.Ranks) != 2 || r.Ranks[0].Host != r.Ranks[1].Host {
		return r, fmt.Errorf("%w: they ran on %v", errLaunch, r.Ranks)
	}
	return r, nil
}

// withoutLabels drops what precedes a JSON object, and a launcher's label, such as "0: ", from each of its lines.
func withoutLabels(output string) string {
	before, object, _ := strings.Cut(output, "{\n")
	label := before[strings.LastIndexByte(before, '\n')+1:]
	return "{" + strings.ReplaceAll("\n"+object, "\n"+label, "\n")
}

// time launches the contestant once, and passes on each cell's time as it comes. If that fails
// before the window is warm, the fault is not that of a cell.
func (c contestant) time(ctx context.Context, b block, delayed func(percent int), timed func(cell string, nanoseconds float64, route string)) (warm bool, err error) {
	if c.subject == goAPI {
		r, err := c.runGo(ctx, b.suite.name, b.flavor, b.cells...)
		if err != nil {
			return false, err
		}
		for _, result := range r.Results {
			timed(result.Cell, result.Nanoseconds, result.Route)
		}
		return true, nil
	}
	// A verbose engine names its routes, but prints for each new window too, which must not be timed.
	t := &transcript{timed: timed, delayed: delayed}
	err = c.follow(ctx, t, b.flavor, !makesWindows(b.cells[0]), b.suite.program, append([]string{string(b.flavor)}, b.cells...)...)
	return t.warm, err
}
