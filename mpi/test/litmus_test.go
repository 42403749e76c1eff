package test

import "testing"

func (h host) testLitmus(t *testing.T) {
	h.run(t, cRun{"flushes", 2, "", "litmus_store_then_load"})
	for range 3 { // a process has only so many stripes to shut, and one run in three finds a fault
		h.run(t, cRun{"stripes", 2, "", "litmus_shutting_a_stripe"})
	}
}
