package comm_test

import (
	"context"
	"errors"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

func TestInitContextGivesUpOnASilentLauncher(t *testing.T) {
	child.Run(t, func() {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		child.Must(t, err)
		child.Must(t, errors.Join(os.Setenv("PMI_FD", strconv.Itoa(pair[0])), os.Setenv("PMI_RANK", "0"), os.Setenv("PMI_SIZE", "2")))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		_, err = comm.InitContext(ctx)
		child.WantError(t, err, context.DeadlineExceeded, "")
		child.Must(t, unix.Close(pair[1]))
		_, err = comm.InitContext(t.Context())
		child.WantError(t, err, comm.ErrLauncher, "")
	})
}

// Rank 1 waits in the collective that rank 0 gives up, and rank 2 never makes it.
func TestCancelledCollectiveBreaksItsCommunicatorAlone(t *testing.T) {
	calls := map[bool]func(*comm.Comm) error{
		false: (*comm.Comm).Barrier,
		true:  func(c *comm.Comm) error { return comm.Allreduce(c, make([]int64, 1<<16), atomics.Sum) },
	}
	for _, routes := range []string{"shm,cma,socket", "tcp"} {
		t.Run(routes, func(t *testing.T) {
			ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
				for _, long := range []bool{false, true} {
					c, err := world.WithContext(t.Context()).Dup()
					child.Must(t, err)
					child.Must(t, errors.Join(calls[long](c.WithContext(t.Context())), world.Barrier()))
					ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
					if world.Rank() == 0 {
						err = calls[long](c.WithContext(ctx))
					} else if world.Rank() == 1 {
						go func() { _ = calls[long](c) }() // it may wait for rank 2 first
					}
					cancel()
					child.Must(t, world.Barrier())
					later := errors.Join(calls[long](c), calls[long](c))
					if lost, named := errors.AsType[*comm.PeerError](later); world.Rank() != 0 && (!named || lost.Rank != 0) {
						t.Errorf("a peer got %v", later)
					}
					if world.Rank() == 0 && (!errors.Is(err, context.DeadlineExceeded) || !errors.Is(later, err)) {
						t.Errorf("the cancelled call returned %v, and a later one %v", err, later)
					}
					child.Must(t, errors.Join(c.Free(), world.Barrier()))
				}
			}, ranks.Env("SHMRMA_ROUTES="+routes), ranks.Timeout(3*time.Minute))
		})
	}
}

// The news of rank 0 may reach the others while they are still making the communicator.
func TestACommunicatorMayBeGivenUpAtOnce(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for round := range 200 {
			c, err := world.Dup()
			if round%2 == 1 {
				child.Must(t, errors.Join(err, c.Free()))
				c, err = world.Split(0, 0)
			}
			if child.Must(t, err); world.Rank() == 0 {
				child.WantError(t, c.WithContext(ended).Barrier(), context.Canceled, "")
			} else {
				wantLost(t, c.Barrier(), 0)
			}
			child.Must(t, c.Free())
		}
	})
}
