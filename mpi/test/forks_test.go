package test

import "testing"

func (h host) testForks(t *testing.T) {
	h.run(t, cRun{"preloaded", 2, "", "--threads forks preloaded_fork_without_handlers"})
	if h.component {
		h.run(t, cRun{"component_alone", 2, "", "--threads forks"}, "env", "-u", "LD_PRELOAD")
	}
}
