package freeze

// The helper stops threads by tracing them, where it may. No parent hears of
// that, no SIGCONT undoes it, and it ends with the helper, however that ends.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A childEvent is the siginfo_t that waitid fills.
type childEvent struct {
	_         [2]int32
	code, _   int32
	tid, _    int32
	status, _ int32
	_         [12]uint64
}

// seize asks a thread to stop. awaitStops must follow.
//
//go:nosplit
//go:norace
func (w *workspace) seize(tid uintptr) step {
	errno := ptrace(unix.PTRACE_SEIZE, tid, 0, 0)
	if errno == 0 {
		w.noteCall(tid)
		_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0, 0) // If it has ended, awaitStops hears so.
		w.awaited++
		return none
	}
	// This works only on a thread that an earlier round has stopped.
	if ptrace(unix.PTRACE_GETEVENTMSG, tid, 0, uintptr(unsafe.Pointer(&w.event))) == 0 {
		w.stopped++
		return none
	}
	switch state := w.state(tid); {
	case state == 0:
		return stopping
	case state == 'Z' && tid == orders.pid: // The main thread stays listed after its end.
		w.stopped++
		return none
	case state == 'Z', state == 'X':
		return none
	}
	if w.hasTracer(tid) {
		return traced // SIGSTOP would stop a debugger's session.
	}
	// Reading this file takes the same right as tracing, but no seccomp filter or other tracer bears on it.
	if w.readThreadFile(tid, "personality"); w.errno == unix.EPERM {
		return unauthorised
	}
	w.errno = errno
	return untraceable
}

// awaitStops takes the stops in any order, so that a thread in uninterruptible
// sleep does not keep the calls of the others from being resumed.
//
//go:nosplit
//go:norace
func (w *workspace) awaitStops() step {
	const trapped = 4 // CLD_TRAPPED
	for w.awaited > 0 {
		// Only look: a signal whose stop has been collected would be lost with the helper.
		if _, _, errno := syscall.RawSyscall6(unix.SYS_WAITID, unix.P_ALL, 0, uintptr(unsafe.Pointer(&w.event)), unix.WEXITED|unix.WALL|unix.WNOWAIT, 0, 0); errno != 0 {
			w.errno = errno
			return stopping
		}
		tid, status := uintptr(w.event.tid), uintptr(w.event.status)
		if w.event.code == trapped && status>>8 != unix.PTRACE_EVENT_STOP {
			// A signal came first. The thread takes it, and stops before it runs the handler.
			_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0, 0)
			_ = ptrace(unix.PTRACE_CONT, tid, 0, status)
			continue
		}
		_, _ = call(unix.SYS_WAIT4, tid, 0, unix.WALL|unix.WNOHANG, 0)
		w.awaited--
		if w.event.code == trapped {
			w.stopped++
			resumeOne(w, tid)
		}
	}
	return none
}

// ptrace takes no pointer into a goroutine's stack.
//
//go:nosplit
//go:norace
func ptrace(request, tid, address, data uintptr) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(unix.SYS_PTRACE, request, tid, address, data, 0, 0)
	return errno
}

// registerSet gets or sets size bytes of a stopped thread's registers, which lie in the workspace.
//
//go:nosplit
//go:norace
func (w *workspace) registerSet(request, tid, set uintptr, registers unsafe.Pointer, size uintptr) bool {
	w.registersAt.base, w.registersAt.size = uintptr(registers), size
	return ptrace(request, tid, set, uintptr(unsafe.Pointer(&w.registersAt))) == 0
}

//go:nosplit
//go:norace
func (w *workspace) generalRegisters(request, tid uintptr) bool {
	return w.registerSet(request, tid, unix.NT_PRSTATUS, unsafe.Pointer(&w.registers), unsafe.Sizeof(w.registers))
}
