package freeze

// Where tracing is forbidden, the helper stops threads with SIGSTOP. The caller's
// sleep ignores that signal, so the stop never completes and no shell reports it.
// The helper's exit signal is SIGCONT, so the threads go on however it ends.

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/holders"
)

// checkSignallable runs before the helper. SIGSTOP cuts calls short for good,
// so an adoption gives way to a transfer. The other swaps have to happen.
func (w *workspace) checkSignallable() error {
	if orders.pid == 1 {
		return errors.New("PID 1 may not be traced here, and ignores SIGSTOP; start the program under an init (docker run --init)")
	}
	for range 20 {
		if w.eachThread((*workspace).checkIdle) != transferring {
			return nil
		}
		time.Sleep(time.Millisecond)
	}
	if orders.swaps[w.done].Method != Share {
		return nil
	}
	return fmt.Errorf("%w: a thread is blocked in a transfer, which SIGSTOP would cut short, and ptrace is forbidden", holders.ErrBusy)
}

func (w *workspace) checkIdle(tid uintptr) step {
	if w.readSleepingCall(tid) && w.wantsWholeCount() {
		return transferring
	}
	return none
}

// beginSignalling leaves a SIGSTOP pending on the sleeping caller, for checkStopped.
// It also covers a job that is suspended in mid-freeze: what resumes the helper
// resumes the threads too, so it must not run one more instruction.
//
//go:nosplit
//go:norace
func (w *workspace) beginSignalling() step {
	const hasRestorer = 0x04000000 // which amd64 demands
	w.action.handler, w.action.flags, w.action.restorer = quitAddress(), hasRestorer, quitAddress()
	w.signals = 1 << (unix.SIGCONT - 1)
	_, _ = call(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCONT), uintptr(unsafe.Pointer(&w.action)), 0, 8)
	_, _ = call(unix.SYS_RT_SIGPROCMASK, unix.SIG_UNBLOCK, uintptr(unsafe.Pointer(&w.signals)), 0, 8)
	_, _ = call(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, 1, 0, 0)
	if _, w.errno = call(unix.SYS_TGKILL, orders.pid, orders.caller, uintptr(unix.SIGSTOP), 0); w.errno != 0 {
		return stopping
	}
	return none
}

// signal returns once the thread is stopped.
//
//go:nosplit
//go:norace
func (w *workspace) signal(tid uintptr) step {
	for nap := int64(10_000); ; nap = min(nap+nap/2, 2_000_000) {
		switch state := w.state(tid); {
		case state == 0:
			return stopping
		case state == 'T', state == 'Z' && tid == orders.pid:
			w.stopped++
			return none
		case state == 't':
			return traced
		}
		_, _ = call(unix.SYS_TGKILL, orders.pid, tid, uintptr(unix.SIGSTOP), 0)
		w.sleep(nap)
	}
}

// checkStopped tells whether anyone has resumed the threads: a SIGCONT also
// takes away the caller's pending SIGSTOP.
//
//go:nosplit
//go:norace
func (w *workspace) checkStopped() step {
	const pendingField = 31
	if orders.way != bySignal {
		return none
	}
	pending := w.statField(orders.caller, pendingField)
	if pending == nil {
		return stopping
	}
	if number(pending, 10)&(1<<(unix.SIGSTOP-1)) == 0 {
		return resumed
	}
	return none
}
