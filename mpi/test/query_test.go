package test

import (
	"slices"
	"strings"
	"testing"
)

// testTwoNodes checks what a job on two nodes is told: by MPI_Win_shared_query, its report and doctor.
func (h host) testTwoNodes(t *testing.T) {
	needNodes(t)
	program := h.compile(t, h.mpicc, "query", "-Wall", "-Wextra", "-Werror", "testdata/query/query.c")
	memory, allocated := "mapped", "MPI_Win_shared_query gives node-mates' memory"
	if h.in(openMPI4) { // Its osc/pt2pt serves TCP.
		memory, allocated = "private", "does not map node-mates' memory"
	}
	h.on(t, allHosts&^given, "shared_query", func(t *testing.T) {
		wantIn(t, succeed(t, nil, h.onTwoNodes("2+2", program, memory)...), "PASS")
		if h.component && h.in(openMPI5) {
			wantIn(t, succeed(t, nil, h.onTwoNodes("3+1", "--preload", program, memory)...), "PASS")
		}
	})
	report := func(t *testing.T, placement, setting string, arguments ...string) string {
		env := []string{"SHMRMA_REPORT=1", "SHMRMA_ROUTES=shm,cma,socket", "SHMRMA_RENDEZVOUS=" + t.TempDir(), setting}
		return succeed(t, env, h.onTwoNodes(placement, slices.Insert(arguments, 0, program)...)...)
	}
	wantNoAdvice := func(t *testing.T, output string) {
		if strings.Contains(output, "to node-mates took") {
			t.Errorf("adoption would have gained nothing:\n%s", output)
		}
	}
	h.on(t, usualHosts, "advice", func(t *testing.T) {
		wantMatches(t, report(t, "2+2", "SHMRMA_ADOPT=auto", "near", "0.7"), "4 ranks on 2 nodes", `2 served \(2 create\), 1 left`,
			`shm +100 +800 B`, `advice: [\d,]+ transfers to node-mates took .*; set SHMRMA_ADOPT=always`)
	})
	h.on(t, mpich4, "advice_taken", func(t *testing.T) {
		output := report(t, "3+1", "SHMRMA_ADOPT=always", "near", "0")
		wantMatches(t, output, `3 served \(3 create\), 0 left`, `shm +110 +880 B`, `host +7 +56 B +[1-9]`, "adopted 192 B")
		wantNoAdvice(t, output)
	})
	h.on(t, mpich4, "no_advice_for_other_nodes", func(t *testing.T) {
		wantNoAdvice(t, report(t, "2+2", "SHMRMA_ADOPT=auto", "far", "0.7"))
	})
	h.on(t, openMPI4|mpich4, "doctor", func(t *testing.T) {
		output := succeed(t, nil, slices.Concat([]string{twoNodes, "2+2"}, h.mpiexec, []string{h.shmrma, "doctor"})...)
		wantIn(t, output, "served by shm among node-mates, and by the host beyond", allocated)
	})
}
