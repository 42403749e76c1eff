package adopt

import (
	"fmt"
	"time"

	"github.com/shmrma/shmrma/internal/adopt/freeze"
)

// A timedGate can give up on a peer that stays inside, as one does that a debugger has stopped.
type timedGate interface{ LockWithin(time.Duration) bool }

// While we wait for one peer, the gate holds up all the others. An adoption can
// be made later, but pages that stay shared are a burden to the program.
const (
	gateTimeToAdopt   = time.Second
	gateTimeToRelease = 30 * time.Second
)

func (s *Space) shutGate(method freeze.Method) error {
	gate, ok := s.gate.(timedGate)
	if !ok {
		s.gate.Lock()
		return nil
	}
	limit := gateTimeToRelease
	if method == freeze.Share || method == freeze.ShareHuge {
		limit = gateTimeToAdopt
	}
	if !gate.LockWithin(limit) {
		return fmt.Errorf("%w: a peer's CMA transfer has not ended in %v", ErrBusy, limit)
	}
	return nil
}
