//go:build race

package arena

import (
	"runtime"
	"unsafe"
)

// The race detector ignores shared memory, so it is told that stripes order this process's updates.
const raceDetector = true

var updates int

func raceAcquire() { runtime.RaceAcquire(unsafe.Pointer(&updates)) }
func raceRelease() { runtime.RaceReleaseMerge(unsafe.Pointer(&updates)) }
