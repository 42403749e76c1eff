package wait

import (
	"sync/atomic"
	"time"
)

var (
	idlers     atomic.Int32 // threads of the program in a wait that did not end at once
	becameIdle = make(chan struct{})
)

// UntilIdle returns once a thread of the program waits for a peer, or after limit. It is
// for work that disturbs the program less at such a moment, and promises nothing.
func UntilIdle(limit time.Duration) {
	if idlers.Load() > 0 {
		return
	}
	select {
	case <-becameIdle:
	case <-time.After(limit):
	}
}

func beginIdle() {
	idlers.Add(1)
	for {
		select {
		case becameIdle <- struct{}{}:
		default:
			return
		}
	}
}

func endIdle() { idlers.Add(-1) }
