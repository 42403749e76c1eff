package wait

import "time"

var started = time.Now()

// Clock returns the time since the process started. It reads one clock, where time.Now reads two.
func Clock() time.Duration { return time.Since(started) }
