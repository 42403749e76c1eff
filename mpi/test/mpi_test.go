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

func TestMPI(t *testing.T) {
	all := hosts()
	shmrma := install(t, all)
	for _, h := range all {
		t.Run(h.name, func(t *testing.T) {
			h = h.installed(t, shmrma)
			h.on(t, allHosts, "c", h.testC)
			h.on(t, allHosts, "process", h.testProcess)
			h.on(t, openMPI4|openMPI5, "component", h.testComponent)
			h.on(t, usualHosts, "release", h.testRelease)
			h.on(t, usualHosts, "forks", h.testForks)
			h.on(t, usualHosts, "declined", h.testDeclined)
			h.on(t, allHosts, "aside", h.testAside)
			h.on(t, usualHosts, "alloc_mem", h.testAllocMem)
			h.on(t, usualHosts, "limits", h.testLimits)
			h.on(t, usualHosts, "hugetlb", h.testHugetlb)
			h.on(t, usualHosts, "parts", h.testParts)
			h.on(t, allHosts, "unattached", h.testUnattached)
			h.on(t, allHosts, "queue", h.testQueue)
			h.on(t, usualHosts, "litmus", h.testLitmus)
			h.on(t, allHosts, "fresh_types", h.testFreshTypes)
			h.on(t, allHosts, "report", h.testReport)
			h.on(t, allHosts, "two_nodes", h.testTwoNodes)
			h.on(t, usualHosts|openMPI5, "doctor", h.testDoctor)
			h.on(t, usualHosts, "compare", h.testCompare)
			h.on(t, allHosts, "module", h.testModule)
			h.on(t, usualHosts, "profilers", h.testProfilers)
			h.on(t, mpich4, "missing_name", h.testMissingName)
			h.on(t, usualHosts|openMPI5, "fortran", h.testFortran)
			h.on(t, openMPI4|mpich4, "tools", h.testTools)
			h.on(t, usualHosts|openMPI5, "spanning", h.testSpanning)
			h.on(t, openMPI4|openMPI5, "spanning_component", h.testSpanningComponent)
			h.on(t, usualHosts, "coarrays", h.testCoarrays)
			h.on(t, usualHosts, "python", h.testPython)
		})
	}
	t.Run("without_mpi", func(t *testing.T) { testWithoutMPI(t, shmrma) })
	t.Run("ready_made", func(t *testing.T) { testReadyMade(t, all) })
	t.Run("soft_roce", func(t *testing.T) { testSoftRoCE(t, all, shmrma) })
	t.Run("spanning_roce", func(t *testing.T) { testSpanningOverRoCE(t, all, shmrma) })
}

// A cRun is one launch of the cases in testdata/c. Each word of its arguments must select a case that passes.
type cRun struct {
	name           string
	ranks          int
	env, arguments string
}

const allCases = "dynamic epochs errors large layouts progress sharing tolerated types windows "

var (
	everywhere = []cRun{
		{"default", 2, "", allCases + "a_lock_on_no_process a_thousand_windows large_put_of_over_2_gib"},
		{"lazy", 2, "", "go_loads_with_the_first_window"},
		{"adopted", 2, "SHMRMA_ADOPT=always", allCases + "entries_by --threads threads"},
	}
	onUsualHosts = []cRun{
		{"threads", 2, "", "--threads threads epochs errors progress"},
		{"four_ranks", 4, "", "epochs progress_in_every sharing_allocations windows_on windows_of windows_disabled"},
		{"cma", 2, "SHMRMA_ROUTES=cma", allCases + "--no-pointers --threads threads no_pointer_is_given"},
		{"socket", 2, "SHMRMA_ROUTES=socket", allCases + "--no-pointers --threads threads no_pointer_is_given"},
		{"across_nodes", 2, "SHMRMA_ROUTES=tcp", "the_host_serves_the_world the_engine_serves_one_rank"},
	}
	withComponent = []cRun{
		{"selected_by_mca", 2, "OMPI_MCA_osc=shmrma", "epochs_of_fences"},
		{"excluded_by_mca", 2, "OMPI_MCA_osc=^shmrma,ucx", "the_host_serves_the_world"},
		{"adoption_by_mca", 2, "OMPI_MCA_osc_shmrma_adopt=never", "no_pointer_is_given"},
		{"routes_by_mca", 2, "OMPI_MCA_osc_shmrma_routes=socket", "no_pointer_is_given"},
	}
	withoutShortcut  = cRun{"component_alone", 2, "SHMRMA_ADOPT=always", allCases + "--threads threads"}
	preloadedInstead = []cRun{
		{"preloaded", 2, "", allCases + "--threads threads"},
		{"preloaded_lazy", 2, "", "go_loads_with_the_first_window"},
	}
)

// cases returns the program of testdata/c, which it compiles on first use.
func (h host) cases(t *testing.T) string {
	program := filepath.Join(h.folder, "cases")
	if _, err := os.Stat(program); err == nil {
		return program
	}
	sources, err := filepath.Glob("testdata/c/*.c")
	child.Must(t, err)
	// Some MPIs deprecate MPI_Info_get, and others have nothing else.
	return h.compile(t, h.mpicc, "cases", append(sources, "-pthread", "-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations")...)
}

// run launches the cases as a subtest. Options of wrap, or a command that starts the program, may come before them.
func (h host) run(t *testing.T, r cRun, before ...string) {
	t.Run(r.name, func(t *testing.T) {
		arguments := strings.Fields(r.arguments)
		output := succeed(t, strings.Fields(r.env), h.launch(r.ranks, slices.Concat(before, []string{h.cases(t)}, arguments)...)...)
		for _, word := range arguments {
			if word[0] != '-' {
				wantIn(t, output, "PASS "+word)
			}
		}
		if strings.Contains(output, "shmrma:") {
			t.Error("the engine spoke unasked")
		}
		t.Log(output)
	})
}

func (h host) testC(t *testing.T) {
	cases := h.cases(t)
	for _, r := range everywhere {
		h.run(t, r)
	}
	if h.in(usualHosts) {
		for _, r := range onUsualHosts {
			h.run(t, r)
		}
	}
	t.Run("fatal_error", func(t *testing.T) {
		output, err := execute(t, nil, h.launch(2, cases, "a_put_out_of_range_is_fatal")...)
		if err == nil || strings.Contains(output, "PASS") {
			t.Errorf("the program went on:\n%s", output)
		}
		wantIn(t, output, "shmrma: rank", "MPI_Put")
	})
	t.Run("out_of_handles", func(t *testing.T) {
		wantIn(t, succeed(t, nil, h.launch(2, cases, "more_windows_than_handles")...), "PASS more_windows")
	})
	t.Run("without_a_launcher", func(t *testing.T) {
		wantIn(t, succeed(t, nil, h.shmrma, "wrap", cases, "the_engine_serves_one_rank"), "PASS the_engine")
	})
	if !h.component {
		return
	}
	for _, r := range withComponent {
		h.run(t, r)
	}
	h.run(t, withoutShortcut, "env", "-u", "LD_PRELOAD")
	for _, r := range preloadedInstead {
		h.run(t, r, "--preload")
	}
	h.on(t, openMPI4, "ompi_info", func(t *testing.T) {
		output := succeed(t, nil, h.shmrma, "wrap", need.Program(t, "ompi_info"), "--param", "osc", "all", "--level", "9")
		wantIn(t, output, "MCA osc: shmrma", "MCA osc: sm", "osc_shmrma_adopt", "osc_shmrma_routes", "osc_shmrma_verbose")
	})
}

// onEachFront runs a program as wrap would by itself, and preloaded too if that was by the component.
func (h host) onEachFront(t *testing.T, env []string, ranks int, program []string, parts ...string) {
	t.Helper()
	wantIn(t, succeed(t, env, h.launch(ranks, program...)...), parts...)
	if h.component {
		wantIn(t, succeed(t, env, h.launch(ranks, slices.Insert(program, 0, "--preload")...)...), parts...)
	}
}

var fortranBindings = map[string]string{
	"mpif.h":  "-DHEADER -fallow-argument-mismatch", // the header declares no interfaces
	"mpi":     "",
	"mpi_f08": "-DF08 -Wall -Werror",
}

// fortranCases returns the Fortran program for a binding, which it compiles on first use.
func (h host) fortranCases(t *testing.T, binding string) string {
	program := filepath.Join(h.folder, binding)
	if _, err := os.Stat(program); err == nil {
		return program
	}
	return h.compile(t, h.mpifort, binding, append(strings.Fields(fortranBindings[binding]), "testdata/fortran/windows.F90")...)
}

func (h host) testFortran(t *testing.T) {
	for binding := range fortranBindings {
		t.Run(binding, func(t *testing.T) { h.onEachFront(t, nil, 2, []string{h.fortranCases(t, binding)}, "PASS windows") })
	}
}

func (h host) testCoarrays(t *testing.T) {
	if h.coarrays == "" {
		t.Skip("OpenCoarrays is known for Debian's MPIs only")
	}
	if !filepath.IsAbs(succeed(t, nil, need.Program(t, "gfortran"), "-print-file-name="+h.coarrays)) {
		need.Missing(t, h.coarrays+" is not installed; run `make deps`")
	}
	program := h.compile(t, "gfortran", "coarrays", "-fcoarray=lib", "testdata/fortran/coarrays.f90", "-l:"+h.coarrays)
	for _, images := range []int{1, 3} {
		h.onEachFront(t, []string{"SHMRMA_VERBOSE=1"}, images, []string{program}, "PASS coarrays", "shmrma: rank 0: window")
	}
}

func (h host) testPython(t *testing.T) {
	if len(h.python) == 0 {
		t.Skip("no -python was given")
	}
	vendor, err := execute(t, nil, slices.Concat(h.python, []string{"-c",
		"import numpy, mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor())"})...)
	if err != nil || h.name == "mpich" && !strings.Contains(vendor, "MPICH") {
		need.Missing(t, "numpy and mpi4py for this MPI are not installed; run `make deps`")
	}
	h.onEachFront(t, nil, 2, slices.Concat(h.python, []string{"-m", "mpi4py", "testdata/python/windows.py"}), "PASS windows")
}
