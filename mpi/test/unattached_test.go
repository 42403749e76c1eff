package test

import "testing"

func (h host) testUnattached(t *testing.T) {
	const refused, reached = "unattached_memory_is_refused", "unattached_memory_is_reached"
	const all = reached + " unattached_memory_that_is_not_mapped_is_an_error"
	if h.in(openMPI4 | openMPI5) {
		h.run(t, cRun{"as_the_host", 2, "SHMRMA_UNATTACHED=", refused})
	} else if !h.in(given) {
		h.run(t, cRun{"as_the_host", 2, "SHMRMA_UNATTACHED=", all})
	}
	if !h.in(usualHosts) {
		return
	}
	h.run(t, cRun{"adopted", 2, "SHMRMA_UNATTACHED=copy SHMRMA_ADOPT=always", all + " unattached_memory_is_never_stale"})
	h.run(t, cRun{"socket", 2, "SHMRMA_UNATTACHED=copy SHMRMA_ROUTES=socket", all})
}
