package comparison

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

// longestCell only catches a hang.
const longestCell = 10 * time.Minute

// measure times several libraries, each at its best. Any failure ends it, as a verdict needs every figure.
func (s scope) measure(ctx context.Context, compilers []string, bin string, rounds int) (*times, error) {
	bin, err := filepath.Abs(bin)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "compare")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	mpis, err := s.tunedLibraries(ctx, compilers, scratch)
	if err != nil {
		return nil, err
	}
	var peers, ours []contestant
	if slices.Contains(s.subjects, goAPI) {
		ours = append(ours, contestant{runner{subject: goAPI}, nil, filepath.Join(bin, "shmbench"), longestCell})
	}
	for _, m := range mpis {
		peers = append(peers, contestant{runner{peer, m.name}, m, "", longestCell})
		if slices.Contains(s.subjects, insideMPI) {
			ours = append(ours, contestant{runner{insideMPI, m.name}, m, filepath.Join(bin, "shmrma"), longestCell})
		}
	}
	c := contest{
		rounds:   rounds,
		progress: func(text string) { fmt.Fprintln(os.Stderr, text) },
		warn:     func(text string) { fmt.Fprintln(os.Stderr, "warning:", text) },
		sampled:  func(key) {},
		failed: func(k key, err error) error {
			return fmt.Errorf("%v, %s %s: %w", k.runner, k.flavor, k.cell, inFull(err))
		},
	}
	for _, flavor := range measure.ShapeFlavors {
		contestants := slices.Concat(peers, ours)
		if chosen := slices.Contains(s.flavors, flavor); !chosen && flavor == measure.Allocate {
			contestants = peers // most targets refer to allocate windows
		} else if !chosen {
			continue
		}
		for _, b := range s.blocks(flavor) {
			if err := c.run(ctx, b, contestants); err != nil {
				return nil, err
			}
		}
	}
	return c.times(append(report.Machine(), report.Fact{Key: "rounds", Value: strconv.Itoa(rounds)})), nil
}

// tunedLibraries returns each distinct library once.
func (s scope) tunedLibraries(ctx context.Context, compilers []string, scratch string) (mpis []*mpi, err error) {
	for i, name := range compilers {
		m, err := s.tunedLibrary(ctx, name, filepath.Join(scratch, strconv.Itoa(i)))
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(mpis, func(known *mpi) bool { return known.name == m.name }) {
			mpis = append(mpis, m)
		}
	}
	if mpis == nil {
		return nil, errors.New("no MPI to compare with; put mpicc on PATH, or name compilers, as in make compare MPICCS=/opt/mpi/bin/mpicc")
	}
	return mpis, nil
}

func (s scope) tunedLibrary(ctx context.Context, name, folder string) (*mpi, error) {
	compiler, err := findProgram(name)
	if err != nil {
		return nil, err
	}
	m, err := newMPI(ctx, []string{compiler}, folder)
	if err != nil {
		return nil, err
	}
	if err := m.compile(ctx, s.cells, "-Wl,-rpath,"+filepath.Join(filepath.Dir(compiler), "..", "lib")); err != nil {
		return nil, err
	}
	if m.launcher, err = m.findLauncher(); err != nil {
		return nil, err
	}
	m.tune()
	_, err = m.checkLaunch(ctx, longestCell)
	return m, err
}
