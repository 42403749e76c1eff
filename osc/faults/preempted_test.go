package faults

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/osc"
)

// With one P, each Free runs while the Puts are parked wherever a signal has preempted them.
func TestAPreemptedPutDoesNotOutliveItsWindow(t *testing.T) {
	ranks.Run(t, 1, func(t *testing.T, world *comm.Comm) {
		data := ones(64) // the shortest that a kernel copies
		for range shared.Rounds(200) {
			w, _ := allocate(t, world, len(data))
			must(t, errors.Join(w.LockAll(), osc.Put(w, data, 0, 0)))
			ended := make(chan error, 2)
			for range cap(ended) {
				go func() {
					var err error
					for err == nil {
						err = osc.Put(w, data, 0, 0)
					}
					ended <- err
				}()
			}
			runtime.Gosched()
			time.Sleep(time.Microsecond)
			must(t, w.Free())
			for range cap(ended) {
				child.WantError(t, <-ended, osc.ErrFreed, "freed")
			}
		}
	}, ranks.Env("SHMRMA_GUARD=1", "GOMAXPROCS=1"), hangTime)
}
