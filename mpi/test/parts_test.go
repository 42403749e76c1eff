package test

import "testing"

func (h host) testParts(t *testing.T) {
	h.run(t, cRun{"hot", 2, "SHMRMA_ROUTES=shm,cma,socket", "parts_are_found_in_any_number parts_not_adopted_take_tiny_copies"})
}
