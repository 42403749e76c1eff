package shm

import (
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Everyone is the mask that matches every other.
const Everyone = ^uint32(0)

const (
	futexWaitBitset = 9
	futexWakeBitset = 10
)

// Wait sleeps while *word is old, until a [Wake] whose mask shares a bit with
// this one, or for timeout; a timeout that is not positive has already passed.
// It may return early, so callers test their condition in a loop.
func Wait(word *uint32, old uint32, mask uint32, timeout time.Duration) {
	if timeout <= 0 {
		return
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // This clock always exists.
	deadline := unix.NsecToTimespec(now.Nano() + min(int64(timeout), math.MaxInt64-now.Nano()))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWaitBitset,
		uintptr(old), uintptr(unsafe.Pointer(&deadline)), 0, uintptr(mask))
}

// Wake wakes all who wait on word, in any process, with a mask that shares a
// bit with this one. Change the word first.
func Wake(word *uint32, mask uint32) {
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWakeBitset,
		math.MaxInt32, 0, 0, uintptr(mask))
}
