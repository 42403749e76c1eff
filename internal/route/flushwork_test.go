package route

import (
	"sync"
	"sync/atomic"
	"testing"
)

func TestQueuedIsSetUntilTheLastFlush(t *testing.T) {
	var w Common
	a, b := &Target{Window: &w}, &Target{Window: &w}
	want := func(when string, onA, onB uint32) {
		t.Helper()
		if a.FlushWork != onA || b.FlushWork != onB || w.FlushWork != onA|onB {
			t.Errorf("%s: the targets have %b and %b, and the window %b; want %b and %b", when, a.FlushWork, b.FlushWork, w.FlushWork, onA, onB)
		}
	}
	first, second, other := a.noteQueued(), a.noteQueued(), b.noteQueued()
	a.noteFlushed(first)
	want("after half a flush", Queued, Queued)
	a.noteFlushed(second)
	a.noteFlushed(second)
	want("after one target's flush", 0, Queued)
	b.MarkBroken()
	b.noteFlushed(other)
	want("after both flushes", 0, Broken)
}

func TestAFlushHidesNoOtherThreadsOperation(t *testing.T) {
	var w Common
	targets := []*Target{{Window: &w}, {Window: &w}}
	var threads sync.WaitGroup
	for i := range 4 {
		threads.Go(func() {
			target := targets[i%2]
			for range 100_000 {
				sent := target.noteQueued()
				flagged := atomic.LoadUint32(&target.FlushWork)&atomic.LoadUint32(&w.FlushWork) != 0
				if !flagged && target.backlog.flushed.Load() < sent {
					t.Errorf("operation %d is not flushed, and Queued is clear", sent)
					return
				}
				target.noteFlushed(sent)
			}
		})
	}
	threads.Wait()
	if w.FlushWork != 0 {
		t.Errorf("FlushWork is %b after the last flush", w.FlushWork)
	}
}
