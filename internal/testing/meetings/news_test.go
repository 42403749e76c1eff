package meetings

import (
	"context"
	"crypto/rand"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Rank 0 gives up communicators that rank 1 has freed, while that waits for meetings which never come.
func TestWaitingForAMeetingKeepsNoNews(t *testing.T) {
	const rounds, causeBytes = 200, 16 << 10
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		listener, err := comm.Listen(rand.Text())
		must(t, err)
		go func() { _, _ = listener.Accept(t.Context()) }()
		go func() { _, _ = comm.Dial(t.Context(), rand.Text()) }()
		cause := errors.New(strings.Repeat("x", causeBytes))
		ended, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		before := liveBytes()
		for range rounds {
			c, err := world.Dup()
			if must(t, err); world.Rank() == 1 {
				must(t, c.Free())
			}
			if must(t, world.Barrier()); world.Rank() == 0 {
				child.WantError(t, c.WithContext(ended).Barrier(), cause, "")
				must(t, c.Free())
			}
			must(t, world.Barrier())
		}
		if grown := liveBytes() - before; grown > rounds*causeBytes/2 {
			t.Errorf("the heap has grown by %d bytes", grown)
		}
		must(t, world.Barrier())
	})
}
