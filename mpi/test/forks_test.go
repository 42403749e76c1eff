package test

import "testing"

func (h host) testForks(t *testing.T) {
	h.run(t, cRun{"preloaded", 2, "", "--threads forks preloaded_fork_without_handlers"})
	// Its handlers hold every lock of malloc, which has no cache to fall back on here.
	h.run(t, cRun{"jemalloc", 2, "LD_PRELOAD=" + h.jemalloc(t) + " MALLOC_CONF=tcache:false", "forks_run_early_handlers"})
	if h.component {
		h.run(t, cRun{"component_alone", 2, "", "--threads forks"}, "env", "-u", "LD_PRELOAD")
	}
}
