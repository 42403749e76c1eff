package test

import (
	"runtime"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/need"
)

func (h host) testQueue(t *testing.T) {
	if runtime.NumCPU() < 2 {
		need.Missing(t, "needs two cores, for a target to wait while its origin runs")
	}
	h.run(t, cRun{"unmapped", 2, "SHMRMA_ROUTES=cma SHMRMA_SPIN=1m",
		"queue_updates_happen_once queue_takes_long_updates_in_pieces queue_and_kernel_need_no_go queue_survives_bad_memory queue_is_served_by_waits"})
	h.run(t, cRun{"asleep", 2, "SHMRMA_ROUTES=cma", "queue_is_served_again_after_naps"})
}
