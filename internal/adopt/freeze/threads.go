package freeze

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stopThreads returns once every thread but the caller is stopped.
//
//go:nosplit
//go:norace
func (w *workspace) stopThreads() step {
	// The caller sleeps through this one, so it stays pending for checkStopped.
	if _, w.errno = call(unix.SYS_TGKILL, orders.pid, orders.caller, uintptr(unix.SIGSTOP), 0); w.errno != 0 {
		return stopping
	}
	deadline, tasks := w.now()+int64(patience), uintptr(orders.tasks)
	for w.now() < deadline {
		_, _ = call(unix.SYS_LSEEK, tasks, 0, unix.SEEK_SET, 0)
		stopped := uint64(0)
		for length := uintptr(1); length > 0; {
			if length, w.errno = call(unix.SYS_GETDENTS64, tasks, uintptr(unsafe.Pointer(&w.names)), uintptr(len(w.names)), 0); w.errno != 0 {
				return stopping
			}
			for at := uintptr(0); at < length; {
				entry := (*unix.Dirent)(unsafe.Add(unsafe.Pointer(&w.names), at))
				at += uintptr(entry.Reclen)
				tid := decimal((*byte)(unsafe.Pointer(&entry.Name)))
				if tid == 0 || tid == orders.caller {
					continue
				}
				if failed := stopOne(w, tid, deadline); failed == none {
					stopped++
				} else if w.errno != unix.ENOENT && w.errno != unix.ESRCH {
					return failed
				}
			}
		}
		// A listing misses threads when others come or go, but stopped ones do neither.
		// The directory has a link for each thread, and two of its own.
		if _, w.errno = call(unix.SYS_FSTAT, tasks, uintptr(unsafe.Pointer(&w.info)), 0, 0); w.errno != 0 {
			return stopping
		}
		if uint64(w.info.Nlink) == stopped+1+2 { //nolint:unconvert // Nlink is narrower on arm64.
			return none
		}
	}
	return timedOut
}

//go:nosplit
//go:norace
func (w *workspace) stopThread(tid uintptr, deadline int64) step {
	for nap := int64(10_000); ; nap = min(nap+nap/2, 2_000_000) {
		const stateField = 3
		state := w.statField(tid, stateField)
		switch {
		case state == nil:
			return stopping
		case *state == 'T', *state == 'Z' && tid == orders.pid:
			return none
		case *state == 't':
			return traced
		case w.now() > deadline:
			return timedOut
		}
		_, _ = call(unix.SYS_TGKILL, orders.pid, tid, uintptr(unix.SIGSTOP), 0)
		// Sleep, since the thread may need this core to stop. Yielding would queue us behind strangers.
		w.time.Sec, w.time.Nsec = 0, nap
		_, _ = call(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&w.time)), 0, 0, 0)
	}
}

// checkStopped tells whether anyone has resumed the threads: a SIGCONT also
// takes away the caller's pending SIGSTOP.
//
//go:nosplit
//go:norace
func (w *workspace) checkStopped() step {
	const pendingField = 31
	pending := w.statField(orders.caller, pendingField)
	if pending == nil {
		return stopping
	}
	if decimal(pending)&(1<<(unix.SIGSTOP-1)) == 0 {
		return resumed
	}
	return none
}

// statField finds a field of a thread's stat file, numbered as in proc(5), from
// the third on. It returns nil and sets errno if the file cannot be read.
//
//go:nosplit
//go:norace
func (w *workspace) statField(tid uintptr, field int) *byte {
	const suffix = "/stat\x00"
	at := len(w.path) - len(suffix)
	for i := range len(suffix) {
		w.path[at+i] = suffix[i]
	}
	for ; tid > 0; tid /= 10 {
		at--
		w.path[at] = '0' + byte(tid%10)
	}
	var fd, length uintptr
	if fd, w.errno = call(unix.SYS_OPENAT, uintptr(orders.tasks), uintptr(unsafe.Pointer(&w.path[at])), unix.O_RDONLY|unix.O_CLOEXEC, 0); w.errno != 0 {
		return nil
	}
	length, w.errno = call(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&w.stat)), uintptr(len(w.stat)), 0)
	_, _ = call(unix.SYS_CLOSE, fd, 0, 0, 0)
	if w.errno != 0 {
		return nil
	}
	// The second field is the thread's name in parentheses, and may hold anything.
	for at = int(length) - 1; at > 0 && w.stat[at] != ')'; {
		at--
	}
	for seen := 2; at > 0 && at < int(length)-1; at++ {
		if w.stat[at] == ' ' {
			if seen++; seen == field {
				return &w.stat[at+1]
			}
		}
	}
	w.errno = syscall.ESRCH
	return nil
}

//go:nosplit
//go:norace
func decimal(digit *byte) (n uintptr) {
	for ; '0' <= *digit && *digit <= '9'; digit = (*byte)(unsafe.Add(unsafe.Pointer(digit), 1)) {
		n = n*10 + uintptr(*digit-'0')
	}
	return n
}

//go:nosplit
//go:norace
func (w *workspace) now() int64 {
	_, _ = call(unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&w.time)), 0, 0)
	return w.time.Sec*1e9 + w.time.Nsec
}
