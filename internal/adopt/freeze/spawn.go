package freeze

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/procself"
)

// A way is how the helper stops the threads.
type way uint8

const (
	byTracing      way = iota
	byNamedTracing     // after we have named the helper to Yama as our tracer
	bySignal
)

// tracingIsFatal is set once a seccomp filter has killed a helper.
var tracingIsFatal bool

// runHelpers tries the ways in turn, until one is allowed.
func (w *workspace) runHelpers() error {
	orders.goCalls = goCalls()
	if !tracingIsFatal {
		err := w.runHelper(byTracing)
		if err == nil && w.failed == unauthorised && onlyYamaObjects() {
			err = w.runHelper(byNamedTracing)
		}
		if err != nil || w.failed != unauthorised && w.failed != untraceable {
			return err
		}
	}
	if err := w.checkSignallable(); err != nil {
		return err
	}
	return w.runHelper(bySignal)
}

// onlyYamaObjects tells whether to name a helper that was not authorised. That replaces
// the tracer named before, which cannot be read back. But one that lets the other ranks in
// (any process, or a launcher and its descendants) would have let the helper in too.
func onlyYamaObjects() bool {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
	return string(scope) == "1\n" && dumpable == 1
}

// goCalls is where the system calls of Go return to, which ends a thread's line in /proc.
var goCalls = sync.OnceValue(func() uintptr {
	line, _ := procself.Read("syscall")
	pc, _ := strconv.ParseUint(string(bytes.TrimSpace(line[bytes.LastIndexByte(line, ' ')+1:])), 0, 64)
	return uintptr(pc)
})

func (w *workspace) runHelper(how way) error {
	orders.way = how
	w.notes.begin()
	w.failed, w.errno, w.begun, w.deadline, w.named = killed, 0, 0, 0, 0
	// Callees may use a few words above their entry stack pointer.
	pid, errno := spawn(uintptr(unsafe.Pointer(&w.stack[len(w.stack)-256])) &^ 15)
	if errno != 0 {
		return fmt.Errorf("cannot start the helper process (ulimit -u, seccomp?): %w", errno)
	}
	if how == byNamedTracing {
		_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(pid), 0, 0, 0) // It ends with the helper, which notices a failure.
		atomic.StoreUint32(&w.named, 1)
		_, _ = call(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&w.named)), futexWake, 1, 0)
	}
	// It must have let go of the threads before the next freeze. ECHILD means that the host reaped it.
	var status unix.WaitStatus
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(pid, &status, unix.WALL, nil)
	}
	switch {
	case w.failed != killed:
	case how != bySignal && status.Signal() == unix.SIGSYS:
		w.failed, tracingIsFatal = untraceable, true
	case w.deadline != 0 && w.now() >= w.deadline:
		w.failed = timedOut
	}
	return nil
}

const futexWait, futexWake = 0, 1

//go:nosplit
//go:norace
func (w *workspace) awaitNaming() {
	for errno := unix.EINTR; errno != unix.EAGAIN; {
		_, errno = call(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&w.named)), futexWait, 0, 0)
	}
}

// spawn starts the helper with a full signal mask, so none of our handlers runs in it.
// With no preemption, we stay on one thread. That sleeps until the helper ends, unless it
// has to name it; then it is stopped like the others.
//
//go:nosplit
//go:norace
func spawn(stack uintptr) (pid int, errno syscall.Errno) {
	all, previous := ^uint64(0), uint64(0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&previous)), 8, 0, 0)
	flags := uintptr(unix.CLONE_VM | unix.CLONE_FILES | unix.CLONE_UNTRACED) // A debugger must not follow it.
	if orders.caller = 0; orders.way != byNamedTracing {
		orders.caller, _ = call(unix.SYS_GETTID, 0, 0, 0, 0)
		flags |= unix.CLONE_VFORK
	}
	if orders.way == bySignal {
		flags |= uintptr(unix.SIGCONT)
	}
	pid = clone(flags, stack)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&previous)), 0, 8, 0, 0)
	if pid < 0 {
		return 0, syscall.Errno(-pid)
	}
	return pid, 0
}
