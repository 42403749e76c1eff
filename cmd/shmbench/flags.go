package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/cmd/internal/cli"
	"github.com/shmrma/shmrma/internal/benchmark"
	"github.com/shmrma/shmrma/internal/benchmark/comparison"
	"github.com/shmrma/shmrma/internal/benchmark/report"
	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/launch/join"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/topology"
	"github.com/shmrma/shmrma/internal/version"
)

// A request is what the command line asks for.
type request struct {
	options              benchmark.Options
	benchmark            *benchmark.Benchmark
	comparison           *comparison.Site
	page                 *pageRequest
	format, plot, routes string
	ranks                int
	placement            launch.Placement
}

const overview = "put_8B get_8B put_4KiB put_256KiB put_64MiB acc_8B acc_256KiB fetch_add cas put_vector_1024 " +
	"lock_put_unlock fence_put pscw_put fetch_add_busy_target"

// parse returns neither a request nor an error if it has printed help, the version or completions.
func parse(arguments []string) (*request, error) {
	r := new(request)
	root := r.commands()
	addOSUFlags(root)
	addCompletion(root)
	root.SetArgs(cli.RespellNP(root, arguments))
	if err := errors.Join(root.Execute(), dropInvalidSettings()); err != nil || r.benchmark == nil && r.comparison == nil {
		return nil, err
	}
	return r, nil
}

func (r *request) commands() *cobra.Command {
	o := &r.options
	root := r.command("shmbench", "Time one-sided operations on this machine", pairOfRanks, func(o benchmark.Options) (*benchmark.Benchmark, error) {
		o.Flavors, o.Operations = cmp.Or(o.Flavors, "allocate create"), overview
		return benchmark.Cells(o)
	})
	root.Long = `Without a command, shmbench times the common operations on allocate and create windows.

It starts its own ranks, each bound to a core, unless shmrma run, mpiexec or srun has
started it. What needs two ranks takes the first and the last.`
	root.Version, root.SilenceUsage, root.SilenceErrors = version.String(), true, true
	root.SetGlobalNormalizationFunc(respell)
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error { return fmt.Errorf("%w; see %s --help", err, c.CommandPath()) })
	cobra.EnableCaseInsensitive, cobra.EnableCommandSorting = true, false
	flavors := func(c *cobra.Command, fallback string) {
		c.Flags().Var((*list)(&o.Flavors), "flavor", "allocate, create, dynamic or all (default "+fallback+")")
	}
	flavors(root, "allocate,create")

	all := root.PersistentFlags()
	all.StringVarP(&r.format, "format", "f", "table", "table, csv, json, go (for benchstat) or svg")
	all.StringVar(&r.plot, "plot", "", "also draw the results in this SVG `file`")
	all.Var((*list)(&r.routes), "route", "allow only these of shm, xpmem, cma, socket and tcp, as SHMRMA_ROUTES does")
	all.Var((*duration)(&o.Batch), "batch", "least time of a batch; a figure is the median of nine (default 8ms; matrix 1ms, tcp 50ms)")
	all.IntVarP(&r.ranks, "ranks", "n", 0, "ranks to start (default 2; matrix and scale take every core)")
	all.Var(&r.placement, "bind", "fill each NUMA node in turn, spread the ranks over the nodes, or bind nothing")

	named := func(c *cobra.Command) *cobra.Command {
		c.Args = func(_ *cobra.Command, names []string) error {
			o.Operations = strings.TrimSpace(o.Operations + " " + strings.Join(names, " "))
			return nil
		}
		c.Flags().Var((*list)(&o.Operations), "cell", "names of cells, or their beginnings (default all)")
		return c
	}
	cells := named(r.command("cells [CELL...]", "Time the operations that `make compare` holds against MPI libraries", pairOfRanks, benchmark.Cells))
	cells.Example = "  shmbench cells --flavor create --format csv\n  shmbench cells put_8B acc"
	flavors(cells, "all")

	shapes := named(r.command("shapes [CELL...]", "Time derived datatypes, many attachments and short-lived windows", pairOfRanks, benchmark.Shapes))
	shapes.Example = "  shmbench shapes --flavor dynamic put_column life"
	shapes.Flags().Var((*list)(&o.Flavors), "flavor", "allocate, create, dynamic, allocmem or all (default all)")

	sweep := r.command("sweep", "Time latency and bandwidth by size", pairOfRanks, benchmark.Sweep)
	sweep.Example = "  shmbench sweep --op put,get --flavor create --size 8:1M --plot sweep.svg"
	flavors(sweep, "allocate")
	sweep.Flags().Var((*list)(&o.Operations), "op", "put, get, acc, get_acc, fetch_add, cas or all (default put)")
	sweep.Flags().Var((*list)(&o.Syncs), "sync", "flush, flush_local, lock, lock_all, fence, pscw or all (default flush)")
	sweep.Flags().Var((*list)(&o.Sizes), "size", "sizes, such as 8,4k, or a range that doubles (default 1:4MiB)")

	matrix := r.command("matrix", "Time the latency between every two cores", rankPerCore, benchmark.Matrix)

	scale := r.command("scale", "Time fences, locks and atomics as ranks grow", rankPerCore, benchmark.Scale)
	flavors(scale, "allocate")
	scale.Flags().Var((*list)(&o.Operations), "op", "fence, lock, lock_contended, fetch_add, fetch_add_contended or all (default all)")
	scale.Flags().Var((*list)(&o.Counts), "count", "numbers of ranks, such as 2,12,48, or a range that doubles (default 1 to all)")

	tune := r.command("tune", "Measure the cut-offs, and print settings to export", pairOfRanks, benchmark.Tune)
	tune.Example = `  eval "$(shmbench tune)"`
	tune.Flags().Var((*list)(&o.Sizes), "size", "sizes at which to try streaming copies (default 256KiB:128MiB)")

	tcp := r.command("tcp", "Time the tcp route beside a bare connection", pairOfRanks, func(o benchmark.Options) (*benchmark.Benchmark, error) {
		if !join.Launched() { // its own ranks need a link between them, and no other host needs to see that
			r.routes = cmp.Or(r.routes, "tcp")
			os.Setenv(settings.Prefix+"INTERFACE", cmp.Or(os.Getenv(settings.Prefix+"INTERFACE"), "lo"))
		}
		return benchmark.TCP(o)
	})

	root.AddCommand(cells, shapes, sweep, matrix, scale, tune, tcp, r.pageCommand(), r.compareCommand())
	return root
}

func (r *request) command(use, short string, defaultRanks func() (int, error), plan func(benchmark.Options) (*benchmark.Benchmark, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: noArguments, RunE: func(c *cobra.Command, _ []string) error {
		var badOption, badRanks error
		r.benchmark, badOption = plan(r.options)
		if !c.Flags().Changed("ranks") {
			r.ranks, badRanks = defaultRanks()
		} else if r.ranks < 2 || r.ranks > launch.MaxRanks {
			badRanks = fmt.Errorf("invalid --ranks %d; expected 2 to %d", r.ranks, launch.MaxRanks)
		}
		_, badFormat := report.ParseFormat(r.format)
		if r.routes != "" {
			os.Setenv(settings.Prefix+"ROUTES", r.routes)
		}
		return errors.Join(badOption, badRanks, badFormat, checkPlot(r.plot))
	}}
}

func noArguments(c *cobra.Command, arguments []string) error {
	if len(arguments) == 0 {
		return nil
	}
	var commands []string
	for _, sub := range c.Commands() {
		commands = append(commands, sub.Name())
	}
	if commands == nil {
		return fmt.Errorf("unexpected argument %q; join a list with commas, or quote it", arguments[0])
	}
	return fmt.Errorf("unknown command %q; expected %s", arguments[0], strings.Join(commands, ", "))
}

func pairOfRanks() (int, error) { return 2, nil }

func rankPerCore() (int, error) {
	nodes, err := topology.AllowedCores()
	return max(2, len(slices.Concat(nodes...))), err
}

// checkPlot finds a bad path before the run, not after it.
func checkPlot(path string) error {
	if path == "" {
		return nil
	}
	if !strings.EqualFold(filepath.Ext(path), ".svg") {
		return fmt.Errorf("invalid --plot %q; expected a file name that ends in .svg", path)
	}
	if err := unix.Access(filepath.Dir(path), unix.W_OK); err != nil {
		return fmt.Errorf("invalid --plot %q: directory %s: %w", path, filepath.Dir(path), err)
	}
	return nil
}

// dropInvalidSettings reports them, and unsets them so that a rank can still join its job.
func dropInvalidSettings() error {
	_, invalid := settings.Parse(os.Environ())
	for _, entry := range os.Environ() {
		if _, err := settings.Parse([]string{entry}); err != nil {
			name, _, _ := strings.Cut(entry, "=")
			os.Unsetenv(name)
		}
	}
	return invalid
}

// respell accepts the plurals and other spellings of flags.
func respell(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	name = strings.ToLower(name)
	if name != "ranks" {
		name = strings.TrimSuffix(name, "s")
	}
	return pflag.NormalizedName(cmp.Or(map[string]string{"flavour": "flavor", "operation": "op"}[name], name))
}
