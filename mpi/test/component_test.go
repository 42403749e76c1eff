package test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// built returns a file of the build for Open MPI 4 or 5.
func (h host) built(t *testing.T, kind hostSet, file string) string {
	folder := map[hostSet]string{openMPI4: "openmpi-4.1", openMPI5: "openmpi-5.0"}[kind]
	path := filepath.Join(h.shmrma, "../../lib/shmrma", folder, file)
	if _, err := os.Stat(path); err != nil {
		need.Missing(t, folder+" or its internal headers are not installed; run `make deps`")
	}
	return path
}

// homeWith makes a user's home folder with these MCA parameters and components, and returns its variable.
func homeWith(t *testing.T, parameters string, components ...string) string {
	home := t.TempDir()
	child.Must(t, os.MkdirAll(home+"/.openmpi/components", 0o755))
	child.Must(t, os.WriteFile(home+"/.openmpi/mca-params.conf", []byte(parameters), 0o644))
	for _, file := range components {
		child.Must(t, os.Symlink(file, home+"/.openmpi/components/"+filepath.Base(file)))
	}
	return "HOME=" + home
}

// testComponent is about how Open MPI finds and chooses the component.
func (h host) testComponent(t *testing.T) {
	const component = "mca_osc_shmrma.so"
	own, foreign := h.built(t, h.kind, component), h.built(t, (openMPI4|openMPI5)&^h.kind, component)
	cases := h.cases(t)
	unwrapped := func(t *testing.T, home string, program ...string) string {
		return succeed(t, []string{home}, slices.Concat(h.mpiexec, []string{"-n", "2"}, program)...)
	}

	t.Run("left_out_of_a_list", func(t *testing.T) {
		home := homeWith(t, "osc = sm,rdma\nosc_shmrma_adopt = never\n")
		output := succeed(t, []string{home}, h.launch(2, cases, "--threads", "threads_make", "no_pointer_is_given", "windows_take")...)
		wantIn(t, output, "PASS threads_make", "PASS no_pointer_is_given", "PASS windows_take")
	})
	t.Run("excluded_in_a_file", func(t *testing.T) {
		env := []string{homeWith(t, "osc = ^ucx,shmrma\n"), "SHMRMA_VERBOSE=1"}
		output := succeed(t, env, h.launch(2, cases, "the_host_serves_the_world")...)
		wantIn(t, output, "PASS the_host", "left to the host MPI: the MCA parameter osc is ^ucx,shmrma")
	})
	t.Run("excluded_on_one_rank", func(t *testing.T) {
		other := []string{":", "-n", "1", "env", "OMPI_MCA_osc=^ucx,shmrma", h.shmrma, "wrap", cases, "the_host_serves_the_world"}
		wantIn(t, succeed(t, nil, append(h.launch(1, cases, "the_host_serves_the_world"), other...)...), "PASS the_host")
	})
	t.Run("in_the_home_folder", func(t *testing.T) {
		wantIn(t, unwrapped(t, homeWith(t, "", own), cases, "windows_take", "windows_disabled"), "PASS windows_take", "PASS windows_disabled")
	})
	t.Run("of_another_version", func(t *testing.T) {
		home := homeWith(t, "", foreign)
		output := unwrapped(t, home, cases, "the_host_serves_the_world")
		wantIn(t, output, "PASS the_host", "ignored") // by us, or by an Open MPI that lacks a symbol
		if strings.Count(output, "is ignored") > 1 {
			t.Errorf("more than one line:\n%s", output)
		}
		shortcut := "LD_PRELOAD=" + h.built(t, h.kind, "libshmrma-shortcut.so")
		wantIn(t, unwrapped(t, home, "env", shortcut, cases, "windows_take"), "PASS windows_take")
	})
	t.Run("silent_without_mpiexec", func(t *testing.T) {
		for line := range strings.Lines(succeed(t, nil, h.shmrma, "wrap", cases, "the_engine_serves_one_rank")) {
			if !strings.Contains(line, "the_engine_serves_one_rank") {
				t.Errorf("unasked: %s", line)
			}
		}
	})
	// Only one, since Open MPI 5.0.11 by itself hangs at times in a session that follows the last.
	h.on(t, openMPI5, "in_a_session", func(t *testing.T) {
		program := h.compile(t, h.mpicc, "session", "testdata/sessions/sessions.c")
		listed := homeWith(t, "osc = sm,rdma\nosc_shmrma_verbose = 1\n")
		wantIn(t, succeed(t, []string{listed}, h.launch(1, program, "once")...), "PASS sessions", "256 bytes here")
		wantIn(t, unwrapped(t, homeWith(t, "osc_shmrma_verbose = 1\n", own), program, "once"), "PASS sessions", "256 bytes here")
	})
	h.on(t, openMPI5, "fortran_alone", func(t *testing.T) {
		program := h.compile(t, h.mpifort, "alone", "-DF08", "-DHOSTS_ALLOC_MEM", "testdata/fortran/windows.F90")
		wantIn(t, unwrapped(t, homeWith(t, "osc_shmrma_verbose = 1\n", own), program), "PASS windows", ": window")
	})
}
