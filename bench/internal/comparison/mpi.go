package comparison

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shmrma/shmrma/bench/internal/measure"
)

// longestRun only catches a hang.
const longestRun = 10 * time.Minute

// An mpi is one installed library, with the cells built against it.
type mpi struct {
	name     string   // with its version
	launch   []string // starts two bound ranks, kept to shared memory
	programs string   // how their paths start; a suite's name follows
}

// buildPeers builds the cells once for each distinct library.
func buildPeers(ctx context.Context, compilers []string, directory string) ([]mpi, error) {
	source := func(s suite) string { return filepath.Join(directory, s.name+".c") }
	for _, s := range suites {
		if err := os.WriteFile(source(s), s.source, 0o600); err != nil {
			return nil, err
		}
	}
	var mpis []mpi
	for i, name := range compilers {
		compiler, err := exec.LookPath(name)
		if err == nil {
			compiler, err = filepath.Abs(compiler)
		}
		if err != nil {
			return nil, err
		}
		m, err := identify(ctx, compiler, source(suites[0]))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(mpis, func(known mpi) bool { return known.name == m.name }) {
			continue
		}
		m.programs = filepath.Join(directory, fmt.Sprint(i, "-"))
		libraries := filepath.Join(filepath.Dir(compiler), "..", "lib")
		for _, s := range suites {
			if _, _, err := execute(ctx, nil, compiler, "-O2", source(s), "-o", m.programs+s.name, "-Wl,-rpath,"+libraries); err != nil {
				return nil, err
			}
		}
		mpis = append(mpis, m)
	}
	if mpis == nil {
		return nil, errors.New("no MPI to compare with; put mpicc on PATH, or name compilers, as in make compare MPICCS=/opt/mpi/bin/mpicc")
	}
	return mpis, nil
}

// identify reads the macros of mpi.h. The launcher is the compiler's sibling, as mpiexec.mpich is to mpicc.mpich.
func identify(ctx context.Context, compiler, source string) (mpi, error) {
	text, _, err := execute(ctx, nil, compiler, "-E", "-dM", source)
	if err != nil {
		return mpi{}, err
	}
	macros := map[string]string{}
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) == 3 {
			macros[words[1]] = strings.Trim(words[2], `"`)
		}
	}
	launcher := filepath.Join(filepath.Dir(compiler), "mpiexec"+filepath.Ext(compiler))
	if version := macros["MPICH_VERSION"]; version != "" {
		return mpi{name: "MPICH " + version, launch: []string{launcher, "-n", "2", "-bind-to", "core"}}, nil
	}
	major := macros["OMPI_MAJOR_VERSION"]
	if major == "" {
		return mpi{}, fmt.Errorf("%s belongs to neither Open MPI nor MPICH", compiler)
	}
	transport := "--mca btl self,sm --mca pml ob1 --mca osc ^ucx"
	if major == "4" {
		transport = "--mca btl self,vader"
	}
	return mpi{
		name:   fmt.Sprintf("Open MPI %s.%s.%s", major, macros["OMPI_MINOR_VERSION"], macros["OMPI_RELEASE_VERSION"]),
		launch: append([]string{launcher, "-n", "2", "--bind-to", "core"}, strings.Fields(transport)...),
	}, nil
}

// alone returns the command that times the library at its best.
func (m mpi) alone(s suite, flavor measure.Flavor, prefix string) []string {
	var tuning []string
	if strings.HasPrefix(m.name, "Open MPI 4.") && flavor == measure.Allocate {
		tuning = []string{"--mca", "osc", "sm"} // its fastest, but not its default
	}
	return slices.Concat(m.launch, tuning, []string{m.programs + s.name, string(flavor), prefix})
}

// wrapped returns the command that times the engine inside the library.
func (m mpi) wrapped(shmrma string, s suite, flavor measure.Flavor, prefix string) []string {
	return slices.Concat(m.launch, []string{shmrma, "wrap", m.programs + s.name, string(flavor), prefix})
}

// execute returns a command's output and diagnostics. An error holds both.
func execute(ctx context.Context, environment []string, words ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	var output, diagnostics bytes.Buffer
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env = slices.Concat([]string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "UCX_TLS=sm,self"}, os.Environ(), environment)
	cmd.Stdout, cmd.Stderr = &output, &diagnostics
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that a launcher ends its ranks
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); err != nil {
		return "", "", fmt.Errorf("%s: %w\n%s%s", strings.Join(words, " "), cmp.Or(ctx.Err(), err), &output, &diagnostics)
	}
	return output.String(), diagnostics.String(), nil
}
