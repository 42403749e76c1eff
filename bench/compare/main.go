// Command compare times shmrma beside the MPI libraries of this machine, through the Go
// API and inside each of them, and holds it to the ratios in targets.csv and shapes.csv.
// `make compare` builds what it needs and runs it.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/bench/internal/choice"
	"github.com/shmrma/shmrma/bench/internal/measure"
	"github.com/shmrma/shmrma/internal/settings"
)

type request struct {
	flavors, cells, subjects string
	rounds                   int
	bin, from, csv, plot     string
	check                    bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var r request
	c := &cobra.Command{
		Use:           "compare [flags] MPICC...",
		Short:         "Time shmrma beside MPI libraries, each named by its C compiler",
		Example:       "  compare --csv cells.csv mpicc.openmpi /opt/mpich/bin/mpicc\n  compare --from cells.csv --plot cells.svg",
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(c *cobra.Command, compilers []string) error {
			return r.run(c.Context(), c.OutOrStdout(), compilers)
		},
	}
	flags := c.Flags()
	flags.StringVar(&r.flavors, "flavor", choice.All, "allocate, create, dynamic, allocmem or all")
	flags.StringVar(&r.cells, "cell", choice.All, "names of cells, or their beginnings")
	flags.StringVar(&r.subjects, "subject", choice.All, "go for the Go API, mpi for the engine inside each MPI, or all")
	flags.IntVar(&r.rounds, "rounds", 3, "runs of each program, of which the median counts")
	flags.StringVar(&r.bin, "bin", "build/bin", "`directory` of shmbench and shmrma")
	flags.StringVar(&r.from, "from", "", "read the times from this `file` of --csv, and run nothing")
	flags.StringVar(&r.csv, "csv", "", "save the times in this `file`")
	flags.StringVar(&r.plot, "plot", "", "draw the speed-ups in this SVG `file`")
	flags.BoolVar(&r.check, "check", false, "exit with status 1 if a target is missed")
	return c
}

func (r request) run(ctx context.Context, out io.Writer, compilers []string) error {
	s, err := r.scope()
	if err != nil {
		return err
	}
	var t *times
	if r.from != "" {
		t, err = load(r.from)
	} else {
		t, err = s.measure(ctx, compilers, r.bin, r.rounds)
	}
	if err != nil {
		return err
	}
	if s, err = s.within(t); err != nil {
		return err
	}
	missed := s.printTable(out, t)
	err = errors.Join(save(r.csv, t.writeCSV), save(r.plot, func(w io.Writer) error { return s.plot(w, t) }))
	if err == nil && r.check && missed > 0 {
		err = fmt.Errorf("targets missed: %d", missed)
	}
	return err
}

func (r request) scope() (s scope, err error) {
	invalid := make([]error, 4)
	s.flavors, invalid[0] = choice.Names("flavor", r.flavors, measure.ShapeFlavors)
	s.cells, invalid[1] = choice.Prefixes("cell", r.cells, allCells)
	s.subjects, invalid[2] = choice.Names("subject", r.subjects, []subject{goAPI, insideMPI})
	_, invalid[3] = settings.Load()
	if r.rounds < 1 {
		invalid = append(invalid, fmt.Errorf("invalid --rounds %d; expected 1 or more", r.rounds))
	}
	for _, path := range []string{r.csv, r.plot} { // before the minutes of measuring
		if err := unix.Access(filepath.Dir(path), unix.W_OK); path != "" && err != nil {
			invalid = append(invalid, fmt.Errorf("cannot write %s: %w", path, err))
		}
	}
	return s, errors.Join(invalid...)
}

func save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}
