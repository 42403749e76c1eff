package freeze

// The helper may come to wait for a thread that it has stopped: one that reads
// userfaultfd events, say, or serves the file behind a page. It cannot tell in
// advance, so it sets a timer to kill it, which the swaps are made to survive.

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// patience is how long the threads may take to stop, and each swap beyond its timePerByte.
var patience = 5 * time.Second

const (
	timePerByte  = 16 * time.Nanosecond
	secondChance = 5 // times the patience, as the machine may be overloaded or the job was suspended
)

// A watchdog is a POSIX timer of the helper's.
type watchdog struct {
	event struct { // struct sigevent
		_      uint64
		signal int32
		_      [13]int32
	}
	id      int32
	setting unix.ItimerSpec
}

//go:nosplit
//go:norace
func (w *workspace) startWatchdog() step {
	d := &w.watchdog
	d.event.signal = int32(unix.SIGKILL)
	if _, w.errno = call(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&d.event)), uintptr(unsafe.Pointer(&d.id)), 0); w.errno != 0 {
		return timing
	}
	w.allowTimeFor(0)
	return none
}

//go:nosplit
//go:norace
func (w *workspace) allowTimeFor(bytes uintptr) {
	d := &w.watchdog
	w.deadline = w.now() + int64(orders.patience) + int64(bytes)*int64(timePerByte)
	d.setting.Value.Sec, d.setting.Value.Nsec = w.deadline/1e9, w.deadline%1e9
	_, _ = call(unix.SYS_TIMER_SETTIME, uintptr(d.id), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&d.setting)), 0)
}
