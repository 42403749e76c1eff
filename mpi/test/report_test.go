package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/jobreport"
	"github.com/shmrma/shmrma/internal/testing/child"
)

func wantMatches(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if n := len(regexp.MustCompile(pattern).FindAllString(output, -1)); n != 1 {
			t.Errorf("%d matches of %q in:\n%s", n, pattern, output)
		}
	}
}

func (h host) testReport(t *testing.T) {
	program := h.compile(t, h.mpicc, "known", "-pthread", "-Wall", "-Wextra", "-Werror", "testdata/report/report.c")
	on := []string{"SHMRMA_REPORT=1"}
	fronts := map[string][]string{"wrapped": nil}
	if h.component {
		fronts = map[string][]string{"component_alone": {"env", "-u", "LD_PRELOAD"}, "preloaded": {"--preload"}}
	}
	for name, front := range fronts {
		t.Run(name, func(t *testing.T) { h.testCounts(t, append(front, program, "work")) })
		h.on(t, mpich4|openMPI5, name+"_sessions", func(t *testing.T) {
			wantMatches(t, succeed(t, on, h.launch(2, append(front, program, "sessions")...)...), "report on", `: 2 ranks`, `shm +2,008 `)
		})
	}
	h.on(t, usualHosts, "no_window", func(t *testing.T) {
		output := succeed(t, append(on, "SHMRMA_REPORT_JSON=/proc/none/report"), h.launch(3, program, "idle")...)
		wantMatches(t, output, "report on", `: 3 ranks on 1 node`, "no window was made", "cannot write SHMRMA_REPORT_JSON: .*/proc/none/report")
	})
	h.on(t, mpich5, "no_barrier_at_the_end", func(t *testing.T) {
		output := succeed(t, append(on, "MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=shm"), h.launch(3, program, "idle")...)
		wantMatches(t, output, "report on", ": 3 ranks")
	})
	h.on(t, mpich4, "disabled", func(t *testing.T) {
		output := succeed(t, append(on, "SHMRMA_DISABLE=1"), h.launch(2, program, "allocate")...)
		wantMatches(t, output, "report on", "2 ranks left everything to the host MPI: SHMRMA_DISABLE")
	})
	h.on(t, usualHosts, "one_rank_without_the_engine", func(t *testing.T) {
		command := slices.Concat(h.mpiexec, []string{"-n", "1", program, "allocate", ":", "-n", "1", h.shmrma, "wrap", program, "allocate"})
		wantMatches(t, succeed(t, on, command...), "report on", "1 of 2 ranks", `1 left \(allocate\): not all ranks have the engine`)
	})
	h.on(t, usualHosts, "only_one_rank", func(t *testing.T) {
		command := slices.Concat(h.launch(1, program, "work"), []string{":", "-n", "1", "env", on[0], h.shmrma, "wrap", program, "work"})
		wantMatches(t, succeed(t, nil, command...), "report on", "1 of 2 ranks", "3 served", `shm +1,004 `, "advice: .*mpirun -x")
	})
	h.on(t, mpich4, "two_nodes", func(t *testing.T) {
		home := t.TempDir()
		command := slices.Insert(h.launch(2, program, "idle"), 1, "-launcher", "fork", "-localhost", "127.0.0.1", "-hosts", "127.0.0.1,127.0.0.2")
		before, err := os.Stat(home)
		child.Must(t, err)
		wantMatches(t, succeed(t, append(on, "HOME="+home), command...), "report on", ": 2 ranks")
		after, err := os.Stat(home)
		child.Must(t, err)
		if left, _ := os.ReadDir(home); len(left) > 0 || after.ModTime().Equal(before.ModTime()) {
			t.Errorf("the ranks have not met in the home folder, or have left %v there", left)
		}
	})
	h.on(t, openMPI4, "spawned", func(t *testing.T) {
		folder := t.TempDir()
		env := append(on, "WRAPPER="+h.shmrma, "SHMRMA_REPORT_JSON="+folder+"/job.json", "OMPI_MCA_btl=self,vader,tcp", "OMPI_MCA_btl_tcp_if_include=lo")
		wantMatches(t, succeed(t, env, h.launch(1, program, "spawn")...), ": 1 rank on", "no window was made", ": 2 spawned ranks", `shm +2,008 `)
		if files, _ := os.ReadDir(folder); len(files) != 2 {
			t.Errorf("the two jobs have written %v", files)
		}
	})
}

func (h host) testCounts(t *testing.T, program []string) {
	file := filepath.Join(t.TempDir(), "a \"quoted\\ name")
	output := succeed(t, []string{"SHMRMA_REPORT=1", "SHMRMA_REPORT_JSON=" + file, "SHMRMA_ROUTES=shm,cma,socket"}, h.launch(2, program...)...)
	wantMatches(t, output, "shmrma: report on known: 2 ranks on 1 node", `3 served \(2 create, 1 allocate\), 1 left`,
		`1 left \(create\): the info key shmrma_disable`, `shm +2,008 +16 KiB`, `(cma|socket) +20 +1.6 KiB`,
		"adopted 128 B in 2 ranges", "adoption refused 2 times: .*never; remedy: unset SHMRMA_ADOPT")
	text, err := os.ReadFile(file)
	child.Must(t, err)
	var job jobreport.Job
	child.Must(t, json.Unmarshal(text, &job))
	var traffic []string
	for _, r := range job.Routes {
		traffic = append(traffic, fmt.Sprint(r.Operations, r.Bytes, r.Time > 0))
	}
	if got := strings.Join(traffic, ", "); job.Version != 1 || got != "2008 16112 true, 20 1600 true" || job.Adoption.Freezes < 2 || job.Adoption.Frozen <= 0 {
		t.Errorf("wrong figures in:\n%s", text)
	}
}

func (h host) testDoctor(t *testing.T) {
	doctor := slices.Concat(h.mpiexec, []string{"-n", "2", h.shmrma, "doctor"})
	front := "preload library"
	if h.component {
		front = "OSC component"
	}
	wantMatches(t, succeed(t, []string{"SHMRMA_ROUTES=shm,cma,socket"}, doctor...), "Machine\n", "socket +works", "with 2 of the job's 2 ranks", `host +\S`,
		"front +the "+front, `VmPin\) +\d`, "pages of malloc +(small|transparent|hugetlb)", "allocate +served by shm", "shared +served by shm",
		"MPI_Alloc_mem +served by shm", "create, malloc +served by (cma|socket)", "dynamic, malloc +served by (cma|socket)", "adoption +works; the route is then shm")
	h.on(t, openMPI4, "hindered", func(t *testing.T) {
		wantMatches(t, succeed(t, []string{"SHMRMA_ADOPT=never", "SHMRMA_ROUTES=shm,socket"}, append(doctor, "--preload")...), "front +the preload library",
			"create, malloc +served by socket; cma: SHMRMA_ROUTES.*\n +remedy: add cma", "adoption +no: .*never\n +remedy: unset SHMRMA_ADOPT")
	})
	h.on(t, mpich4, "left", func(t *testing.T) {
		wantMatches(t, succeed(t, []string{"SHMRMA_ROUTES=tcp"}, doctor...), "allocate +left to the host: the ranks are on more than one node")
	})
}
