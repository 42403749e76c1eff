package comparison

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/benchmark/choice"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/settings"
)

// Targets is the comparison of `make compare`: several libraries, each at its best, and a verdict on each figure.
type Targets struct {
	Flavors, Cells, Subjects      string
	Rounds                        int
	Bin, From, CSV, Plot, Summary string
	Check                         bool
}

// Run compares with the libraries of the given compilers, and prints the verdicts.
func (r Targets) Run(ctx context.Context, out io.Writer, compilers []string) error {
	s, err := r.scope()
	if err != nil {
		return err
	}
	var t *times
	if r.From != "" {
		t, err = load(r.From)
	} else {
		t, err = s.measure(ctx, compilers, r.Bin, r.Rounds)
	}
	if err != nil {
		return err
	}
	if s, err = s.within(t); err != nil {
		return err
	}
	missed := s.printTable(out, t)
	err = errors.Join(save(r.CSV, t.writeCSV), save(r.Plot, func(w io.Writer) error { return s.plot(w, t) }),
		save(r.Summary, func(w io.Writer) error { return s.summary(w, t) }))
	if err == nil && r.Check && missed > 0 {
		err = fmt.Errorf("targets missed: %d", missed)
	}
	return err
}

func (r Targets) scope() (s scope, err error) {
	invalid := make([]error, 4)
	s.flavors, invalid[0] = choice.Names("flavor", r.Flavors, measure.ShapeFlavors)
	s.cells, invalid[1] = choice.Prefixes("cell", r.Cells, allCells)
	s.subjects, invalid[2] = choice.Names("subject", r.Subjects, []subject{goAPI, insideMPI})
	_, invalid[3] = settings.Load()
	if r.Rounds < 1 {
		invalid = append(invalid, fmt.Errorf("invalid --rounds %d; expected 1 or more", r.Rounds))
	}
	for _, path := range []string{r.CSV, r.Plot, r.Summary} { // before the minutes of measuring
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
