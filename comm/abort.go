package comm

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/wire"
)

// abortTime bounds how long either side of an abort waits for the other.
const abortTime = time.Second

// Abort prints this rank and the reason on standard error, and ends every rank of
// the job, whatever it is doing and whichever launcher has started it. It does not
// return, and no rank runs its deferred calls. This one exits with status 1, and
// the others with 125. Programs that were met at a name only see this job end.
func Abort(reason error) {
	if !job.joined.Load() {
		fmt.Fprintf(os.Stderr, "aborted: %v\n", reason)
		os.Exit(1)
	}
	fmt.Fprintf(os.Stderr, "rank %d aborted the job: %v\n", job.rank, reason)
	time.AfterFunc(abortTime, func() { os.Exit(1) }) // the launcher ends a rank that is stopped
	var tellers sync.WaitGroup
	for rank, peer := range job.peers {
		if rank == job.rank {
			continue
		}
		tellers.Go(func() {
			if link, err := peer.Connect(); err == nil {
				_ = link.Agent.Do(new(wire.Call), wire.Header{Kind: wire.Abort, Object: wire.JobObject}, nil) // a lost rank has ended
			}
		})
	}
	tellers.Wait()
	os.Exit(1)
}

// Serve implements node.Object, for another rank's Abort.
func (p *process) Serve(from *node.Peer, request *wire.Request) error {
	if request.Kind != wire.Abort {
		return request.ErrUnknown()
	}
	if !from.Met() && !p.aborted.Swap(true) {
		go followAbort(from)
	}
	request.Reply().Status(nil)
	return nil
}

// followAbort lets the aborting rank end first. By then all know, so none blames another.
func followAbort(first *node.Peer) {
	_ = first.AwaitLoss(2 * abortTime)
	os.Exit(launch.FollowedAbort)
}
