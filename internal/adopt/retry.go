package adopt

import "time"

const (
	firstRetry   = 10 * time.Millisecond
	slowestRetry = 10 * time.Second
	// A try may stop the program. The pause after it is at least so many times as long.
	retryRatio = 20
)

// Retry goes on trying, in the background, to release the pages that have stayed
// shared after ErrStillShared. It calls done when none is left, which is also so
// once the program has unmapped them, or a new lease has taken them.
func (s *Space) Retry(done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retrying = append(s.retrying, done); len(s.retrying) == 1 {
		go s.retry()
	}
}

func (s *Space) retry() {
	var took time.Duration
	for pause := firstRetry; ; pause = min(2*pause, slowestRetry) {
		time.Sleep(max(pause, retryRatio*took))
		s.mu.Lock()
		began := time.Now()
		var finished []func()
		if s.unshareIdle(everywhere) == nil {
			finished, s.retrying = s.retrying, nil
		}
		took = time.Since(began)
		s.mu.Unlock()
		for _, done := range finished {
			done()
		}
		if finished != nil {
			return
		}
	}
}
