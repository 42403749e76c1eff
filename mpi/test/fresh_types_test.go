package test

import (
	"strings"
	"testing"
)

func (h host) testFreshTypes(t *testing.T) {
	h.run(t, cRun{"cases", 2, "", "--threads fresh_types"})
	program := h.compile(t, h.mpicc, "sessions", "-Wall", "-Wextra", "-Werror", "testdata/sessions/sessions.c")
	for _, order := range []string{"within_world", "in_turn"} {
		t.Run("sessions_"+order, func(t *testing.T) {
			output := succeed(t, nil, h.launch(1, program, order)...)
			if strings.Contains(output, "SKIP") {
				t.Skip(output)
			}
			wantIn(t, output, "PASS sessions")
		})
	}
}
