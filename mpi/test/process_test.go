package test

import (
	"slices"
	"strings"
	"testing"
)

const processCases = "process_keeps_its_state process_keeps_signals_blocked process_runs_handlers_amid_calls " +
	"process_jumps_out_of_faults process_handles_a_bad_origin process_shows_where_it_waits " +
	"process_sees_no_fault_of_the_agent process_runs_fibers"

// runToThreadsEnd runs the cases, and then one in which the main thread calls pthread_exit.
func (h host) runToThreadsEnd(t *testing.T, env, cases, ending string, before ...string) {
	t.Helper()
	names := strings.Fields(cases)
	output := succeed(t, strings.Fields("PREPARE_PROCESS=1 "+env),
		h.launch(2, slices.Concat(before, []string{h.cases(t), "--threads", ending}, names)...)...)
	for _, name := range names {
		wantIn(t, output, "PASS "+name)
	}
	wantIn(t, output, "exit handlers ran on rank 0", "exit handlers ran on rank 1")
	if strings.Contains(output, "    rank ") {
		t.Errorf("a check failed:\n%s", output)
	}
}

func (h host) testProcess(t *testing.T) {
	t.Run("unchanged", func(t *testing.T) { h.runToThreadsEnd(t, "", processCases, "process_ends_by_pthread_exit") })
	if h.component {
		t.Run("component_alone", func(t *testing.T) {
			h.runToThreadsEnd(t, "", processCases, "process_outlives_main", "env", "-u", "LD_PRELOAD")
		})
		t.Run("preloaded", func(t *testing.T) {
			h.runToThreadsEnd(t, "", processCases, "process_ends_by_pthread_exit", "--preload")
		})
	}
	h.on(t, usualHosts, "first_window_after_main", func(t *testing.T) { h.runToThreadsEnd(t, "", "", "process_outlives_main") })
	if h.in(usualHosts) {
		h.run(t, cRun{"no_environment", 2, "", "process_clears_its_environment"})
	}
	h.on(t, usualHosts, "few_descriptors", func(t *testing.T) {
		wantIn(t, succeed(t, nil, h.launch(2, h.cases(t), "process_with_few_descriptors_uses_the_host")...),
			"PASS process_with_few", "2 ranks may need 105 descriptors each, and ulimit -n is 104")
	})
	h.on(t, usualHosts, "crash_in_go", func(t *testing.T) {
		output, err := execute(t, []string{"SHMRMA_ROUTES=socket"},
			h.launch(2, h.cases(t), "process_handles_a_bad_origin", "process_crashes_on_a_bad_origin")...)
		if err == nil || strings.Contains(output, "goroutine") {
			t.Errorf("the crash is not the host's: %v\n%s", err, output)
		}
		wantIn(t, output, "PASS process_handles_a_bad_origin", "RUN  process_crashes", "Segmentation fault")
	})
}
