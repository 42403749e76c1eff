package test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/child"
)

// A mixedRun is a launch whose last rank may start otherwise than the others.
type mixedRun struct {
	name         string
	on           hostSet
	ranks        int
	env          string
	others, last string // what comes before the program; WRAP is shmrma wrap
	cases        string
	line         string // part of the one line that the job prints, if any
}

const (
	openMPIs  = openMPI4 | openMPI5
	lastLate  = "env START_LATE=1 "
	leftAlone = "not all ranks have the engine: rank 2 does not"
)

var mixedRuns = []mixedRun{
	{"no_wrap", allHosts, 3, "", "WRAP", lastLate, "aside_from_the_last_rank", leftAlone},
	{"unloaded_by_a_script", mpich4, 3, "", "WRAP", "WRAP sh SCRIPT", "aside_from_the_last_rank", leftAlone},
	{"unloaded_under_timeout", mpich4, 3, "", "WRAP", "WRAP timeout 300 env -u LD_PRELOAD", "aside_from_the_last_rank", leftAlone},
	{"late", allHosts, 2, "SHMRMA_ROOT=/opt SHMRMA_HOME=/opt", "WRAP", lastLate + "WRAP --preload",
		"aside_from_no_window aside_from_no_empty_part_with_a_unit_of_zero aside_from_no_kinds_of_memory", "unknown variables: SHMRMA_"},
	{"late_without_a_barrier", openMPI4, 2, "OMPI_MCA_async_mpi_init=1 OMPI_MCA_pmix_base_async_modex=1 OMPI_MCA_pmix_base_collect_data=0",
		"WRAP", "sh LATE WRAP", "aside_from_no_window", ""},
	{"disabled", usualHosts, 2, "SHMRMA_DISABLE=1", "WRAP", "WRAP --preload", "aside_from_every_window aside_without_go", ""},
	{"disabled_by_mca", openMPI4, 2, "OMPI_MCA_osc_shmrma_disable=1", "WRAP", "WRAP", "aside_from_every_window aside_without_go", ""},
	{"disabled_on_one", usualHosts, 3, "", "WRAP", "WRAP env SHMRMA_DISABLE=1", "aside_from_the_last_rank", ""},
	{"excluded_on_one", openMPI4, 3, "OMPI_MCA_osc=^ucx", "WRAP", "env OMPI_MCA_osc=^shmrma,ucx WRAP", "aside_from_the_last_rank", ""},
	{"both_fronts_on_one", openMPI4, 2, "", "WRAP --preload", "WRAP WRAP --preload", "windows_disabled_by_any_rank", ""},
	{"bad_value", usualHosts, 2, "", "WRAP env SHMRMA_ADOPT=nevr", "WRAP env SHMRMA_ADOPT=nevr", "aside_from_every_window", `SHMRMA_ADOPT="nevr"`},
	{"no_engine_on_one", usualHosts, 3, "", "WRAP", "NO_ENGINE wrap", "aside_from_the_last_rank", "libshmrma-engine.so"},
	{"another_build", mpich4, 2, "", "WRAP", "ANOTHER wrap", "aside_from_the_world", "different builds"},
	{"descriptors", mpich4, 2, "", "WRAP", "WRAP", "aside_while_descriptors_lack", "ulimit -n"}, // Open MPI needs some itself
	{"all_of_memory", openMPIs, 2, "", "WRAP", "WRAP --preload", "aside_from_all_of_memory", "cannot expose"},
	{"osc_ucx", openMPI4, 2, "OMPI_MCA_osc=ucx", "WRAP --preload", "WRAP --preload", "aside_from_no_window", ""},
	{"osc_pt2pt", openMPI4, 2, "OMPI_MCA_osc=pt2pt", "WRAP --preload", "WRAP --preload", "aside_from_no_window", ""},
	{"osc_rdma", openMPI5, 2, "OMPI_MCA_osc=rdma", "WRAP --preload", "WRAP --preload", "aside_from_no_window", ""},
	{"osc_rdma", openMPI4, 2, "OMPI_MCA_osc=rdma", "WRAP --preload", "WRAP --preload", "aside_from_the_world", "gives no handle"},
}

func (h host) testAside(t *testing.T) {
	for _, r := range mixedRuns {
		h.on(t, r.on, r.name, func(t *testing.T) { h.runMixed(t, r) })
	}
	// Debian's MPICH cannot spawn. Shared memory does not reach between worlds, and a port's name holds few addresses.
	const between = "OMPI_MCA_btl=self,vader,tcp OMPI_MCA_btl_tcp_if_include=lo UCX_TLS=posix,self"
	h.on(t, openMPIs|mpich5, "spawn", func(t *testing.T) {
		for _, before := range []string{"env -u LD_PRELOAD -u OMPI_MCA_mca_base_component_path", h.shmrma + " wrap"} {
			env := append(strings.Fields(between), "SPAWN=exec "+before+" "+h.cases(t)+" aside_from_other_worlds")
			output := succeed(t, env, h.launch(1, h.cases(t), "aside_from_other_worlds")...)
			if strings.Count(output, "PASS aside_from_other_worlds") != 2 || strings.Contains(output, "shmrma:") {
				t.Errorf("want two worlds to pass in silence:\n%s", output)
			}
		}
	})
	h.on(t, mpich5, "sessions", func(t *testing.T) {
		program := h.compile(t, h.mpicc, "sessions", "testdata/sessions/sessions.c")
		wantIn(t, succeed(t, []string{"SHMRMA_VERBOSE=1"}, h.launch(2, program, "in_turn")...), "PASS sessions", "2 ranks")
		wantIn(t, succeed(t, nil, h.launch(1, program, "in_turn", ":", "-n", "1", program, "in_turn")...), "PASS sessions", "rank 1 does not")
	})
}

func (h host) runMixed(t *testing.T, r mixedRun) {
	cases := strings.Fields(r.cases)
	command := slices.Clone(h.mpiexec)
	for range r.ranks - 1 {
		command = slices.Concat(command, []string{"-n", "1"}, h.expand(t, r.others), []string{h.cases(t)}, cases, []string{":"})
	}
	command = slices.Concat(command, []string{"-n", "1"}, h.expand(t, r.last), []string{h.cases(t)}, cases)
	output := succeed(t, strings.Fields(r.env), command...)
	for _, name := range cases {
		wantIn(t, output, "PASS "+name)
	}
	wantIn(t, output, r.line)
	if lines := strings.Count(output, "shmrma:"); lines != min(len(r.line), 1) {
		t.Errorf("%d lines from shmrma:\n%s", lines, output)
	}
}

func (h host) expand(t *testing.T, before string) (words []string) {
	script := func(text string) string {
		path := filepath.Join(t.TempDir(), "script")
		child.Must(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	for word := range strings.FieldsSeq(before) {
		switch word {
		case "WRAP":
			words = append(words, h.shmrma)
			word = "wrap"
		case "SCRIPT": // whose shell stays, with the library loaded
			word = script(`unset LD_PRELOAD; "$@"; exit $?`)
		case "LATE":
			word = script(`sleep 1; exec "$@"`)
		case "NO_ENGINE":
			word = h.copyInstallation(t)
			child.Must(t, os.Truncate(filepath.Join(word, "../../lib/shmrma/libshmrma-engine.so"), 0))
		case "ANOTHER":
			word = h.copyInstallation(t)
			changeDigest(t, filepath.Join(word, "../../lib/shmrma"))
		}
		words = append(words, word)
	}
	return words
}

// copyInstallation returns the copy's command.
func (h host) copyInstallation(t *testing.T) string {
	prefix, from := t.TempDir(), filepath.Join(h.shmrma, "../..")
	succeed(t, nil, "sh", "-c", `cd "$0" && cp -R --parents bin/shmrma lib/shmrma "$1"`, from, prefix)
	return prefix + "/bin/shmrma"
}

// changeDigest makes the libraries look like another version's, which fit each other.
func changeDigest(t *testing.T, folder string) {
	preloaded, err := os.ReadFile(filepath.Join(folder, "libshmrma-mpi.so"))
	child.Must(t, err)
	digest := regexp.MustCompile("\x00([0-9a-f]{16})\x00").FindSubmatch(preloaded)
	if digest == nil {
		t.Fatal("the preloaded library holds no digest")
	}
	top, _ := filepath.Glob(folder + "/*.so")
	builds, _ := filepath.Glob(folder + "/*/*.so")
	for _, path := range append(top, builds...) {
		library, err := os.ReadFile(path)
		child.Must(t, err)
		child.Must(t, os.WriteFile(path, bytes.ReplaceAll(library, digest[1], []byte("another version!")), 0o600))
	}
}
