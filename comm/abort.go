package comm

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/wire"
)

// abortTime bounds how long either side of an abort waits for the other.
const abortTime = time.Second

// aborted is set once another rank has called Abort.
var aborted atomic.Bool

// Abort prints this rank and the reason on standard error, and ends every rank of
// the job, whatever it is doing and whichever launcher has started it. It does not
// return, and no rank runs its deferred calls. This one exits with status 1, and
// the others with 125. Programs that were met at a name only see this job end.
func Abort(reason error) {
	if len(enrolled()) == 0 { // Init has not succeeded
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
				_ = link.Agent.Do(new(wire.Call), wire.Header{Kind: wire.Abort}, nil) // a lost rank has ended
			}
		})
	}
	tellers.Wait()
	os.Exit(1)
}

func init() {
	node.Handle(wire.Abort, func(from *node.Peer, request *wire.Request) error {
		if !from.Met() && !aborted.Swap(true) {
			go followAbort(from)
		}
		request.Reply().Status(nil)
		return nil
	})
}

// followAbort lets the aborting rank end first. By then all know, so none blames another.
func followAbort(first *node.Peer) {
	for deadline := time.Now().Add(2 * abortTime); !first.Ended() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	os.Exit(launch.FollowedAbort)
}
