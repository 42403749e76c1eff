package test

import (
	"strings"
	"testing"
)

func (h host) testFreshTypes(t *testing.T) {
	h.run(t, cRun{"cases", 2, "", "--threads fresh_types"})
	program := h.compile(t, h.mpicc, "sessions", "-Wall", "-Wextra", "-Werror", "testdata/sessions/sessions.c")
	for _, order := range []string{"within_world", "in_turn"} {
		// Open MPI 5.0.11 crashes by itself at a window in a second session.
		where := map[string]hostSet{"within_world": allHosts, "in_turn": allHosts &^ openMPI5}[order]
		h.on(t, where, "sessions_"+order, func(t *testing.T) {
			output := succeed(t, nil, h.launch(1, program, order)...)
			if strings.Contains(output, "SKIP") {
				t.Skip(output)
			}
			wantIn(t, output, "PASS sessions")
		})
	}
}
