package comparison

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// longestCompile only catches a hang.
const longestCompile = 10 * time.Minute

// An mpi is one installed library.
type mpi struct {
	compiler    []string
	launcher    []string // starts two ranks
	environment []string // of both
	folder      string   // of its programs
	macros      map[string]string
	name        string   // with its version, as the running library gives it
	forAllocate []string // options of the launcher, for the library alone on allocate windows
}

// newMPI puts the sources into a new folder, and reads the macros of mpi.h.
func newMPI(ctx context.Context, compiler []string, folder string) (*mpi, error) {
	m := &mpi{compiler: compiler, folder: folder, environment: withoutModule(os.Environ()), macros: map[string]string{}}
	files, err := fs.Sub(sources, "peer")
	if err == nil {
		err = os.CopyFS(folder, files)
	}
	if err != nil {
		return nil, err
	}
	text, err := m.runCompiler(ctx, "-E", "-dM", "check.c")
	if ctx.Err() != nil {
		return nil, err
	}
	for line := range strings.Lines(text) { // a compiler that lacks -dM may still compile
		if words := strings.Fields(line); len(words) == 3 {
			m.macros[words[1]] = strings.Trim(words[2], `"`)
		}
	}
	return m, nil
}

// withoutModule drops the libraries that the module file preloads, through which the MPI's own calls would pass.
func withoutModule(environment []string) []string {
	for i, entry := range environment {
		if list, found := strings.CutPrefix(entry, "LD_PRELOAD="); found {
			libraries := strings.FieldsFunc(list, func(r rune) bool { return r == ':' || r == ' ' })
			environment[i] = "LD_PRELOAD=" + strings.Join(slices.DeleteFunc(libraries, isOurLibrary), ":")
		}
	}
	return environment
}

func isOurLibrary(paths string) bool { return strings.Contains(paths, "libshmrma-") }

func (m *mpi) runCompiler(ctx context.Context, arguments ...string) (string, error) {
	return command{words: slices.Concat(m.compiler, arguments), environment: m.environment, folder: m.folder, limit: longestCompile}.run(ctx)
}

// compile builds the check, and the programs that have any of the cells.
func (m *mpi) compile(ctx context.Context, cells []string, options ...string) error {
	programs := []string{"check"}
	for _, s := range suites {
		if slices.ContainsFunc(cells, func(cell string) bool { return slices.Contains(s.cells, cell) }) {
			programs = append(programs, s.program)
		}
	}
	for _, program := range programs {
		_, err := m.runCompiler(ctx, append([]string{"-O2", program + ".c", "-o", program}, options...)...)
		if err == nil {
			_, err = os.Stat(filepath.Join(m.folder, program))
		}
		if err != nil {
			return fmt.Errorf("%s cannot compile an MPI program: %w", m.compiler[0], inFull(err))
		}
	}
	return nil
}

func (m *mpi) isOpenMPI() bool { return m.macros["OMPI_MAJOR_VERSION"] != "" }

// isMPICH is false for those derived from it, which bind ranks in ways of their own.
func (m *mpi) isMPICH() bool {
	derived := m.macros["I_MPI_VERSION"] + m.macros["CRAY_MPICH_VERSION"] + m.macros["MVAPICH_VERSION"] + m.macros["MVAPICH2_VERSION"]
	return m.macros["MPICH_VERSION"] != "" && derived == ""
}

// findLauncher prefers the compiler's sibling. On Debian, plain mpiexec may be another library's than mpicc.
func (m *mpi) findLauncher() ([]string, error) {
	suffix, binding := filepath.Ext(m.compiler[0]), []string(nil)
	switch {
	case m.isOpenMPI():
		suffix, binding = ".openmpi", []string{"--bind-to", "core"}
	case m.isMPICH():
		suffix, binding = ".mpich", []string{"-bind-to", "core"}
	}
	beside := filepath.Dir(m.compiler[0]) + "/"
	for _, name := range []string{beside + "mpiexec" + suffix, beside + "mpiexec", beside + "mpirun", "mpiexec", "mpirun", "srun"} {
		if program, err := findProgram(name); err == nil && name == "srun" {
			return withTwoRanks([]string{program})
		} else if err == nil {
			return append([]string{program, "-n", "2"}, binding...), nil
		}
	}
	return nil, fmt.Errorf("found no mpiexec or mpirun beside %s or on PATH, and no srun", m.compiler[0])
}

var asRoot = []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"}

// tune keeps the library to shared memory, and has it take its fastest way there.
func (m *mpi) tune() {
	m.environment = slices.Concat(asRoot, []string{"UCX_TLS=sm,self"}, m.environment)
	if m.macros["OMPI_MAJOR_VERSION"] == "4" {
		m.launcher, m.forAllocate = append(m.launcher, "--mca", "btl", "self,vader"), []string{"--mca", "osc", "sm"}
	} else if m.isOpenMPI() {
		m.launcher = append(m.launcher, strings.Fields("--mca btl self,sm --mca pml ob1 --mca osc ^ucx")...)
	}
}
