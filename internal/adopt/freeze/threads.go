package freeze

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stopThreads returns once every thread is stopped, but for a caller that sleeps in vfork.
//
//go:nosplit
//go:norace
func (w *workspace) stopThreads() step {
	stop := seizeOne
	if orders.way == bySignal {
		if stop = signalOne; w.beginSignalling() != none {
			return stopping
		}
	}
	for {
		// The directory has a link for each thread, and two of its own.
		w.awaited, w.stopped = 0, 0
		links := uint64(2)
		if orders.caller != 0 {
			links++
		}
		failed := w.eachThread(stop)
		if waiting := w.awaitStops(); failed == none {
			failed = waiting
		}
		if failed != none {
			return failed
		}
		// A listing misses threads when others come or go, but stopped ones do neither.
		if _, w.errno = call(unix.SYS_FSTAT, uintptr(orders.tasks), uintptr(unsafe.Pointer(&w.info)), 0, 0); w.errno != 0 {
			return stopping
		}
		if uint64(w.info.Nlink) == links+w.stopped { //nolint:unconvert // Nlink is narrower on arm64.
			return none
		}
		w.sleep(10_000)
	}
}

// eachThread visits the threads other than the caller, and passes over those that have ended.
//
//go:nosplit
//go:norace
func (w *workspace) eachThread(visit func(*workspace, uintptr) step) step {
	tasks := uintptr(orders.tasks)
	_, _ = call(unix.SYS_LSEEK, tasks, 0, unix.SEEK_SET, 0)
	for length := uintptr(1); length > 0; {
		if length, w.errno = call(unix.SYS_GETDENTS64, tasks, uintptr(unsafe.Pointer(&w.names)), uintptr(len(w.names)), 0); w.errno != 0 {
			return stopping
		}
		for at := uintptr(0); at < length; {
			entry := (*unix.Dirent)(unsafe.Add(unsafe.Pointer(&w.names), at))
			at += uintptr(entry.Reclen)
			tid := number((*byte)(unsafe.Pointer(&entry.Name)), 10)
			if tid == 0 || tid == orders.caller {
				continue
			}
			if failed := visit(w, tid); failed != none && (failed != stopping || w.errno != unix.ENOENT && w.errno != unix.ESRCH) {
				return failed
			}
		}
	}
	return none
}

// state returns a thread's letter as in ps, or 0 and sets errno.
//
//go:nosplit
//go:norace
func (w *workspace) state(tid uintptr) byte {
	const stateField = 3
	if state := w.statField(tid, stateField); state != nil {
		return *state
	}
	return 0
}

// hasTracer tells whether a process traces the thread.
//
//go:nosplit
//go:norace
func (w *workspace) hasTracer(tid uintptr) bool {
	const field = "\nTracerPid:\t"
	length, matched := readFile(w, tid, "status"), 0
	for at := range length {
		switch {
		case matched == len(field):
			return w.text[at] != '0'
		case w.text[at] == field[matched]:
			matched++
		default:
			matched = 0
		}
	}
	return false
}

// statField finds a field of a thread's stat file, numbered as in proc(5), from
// the third on. It returns nil and sets errno if the file cannot be read.
//
//go:nosplit
//go:norace
func (w *workspace) statField(tid uintptr, field int) *byte {
	length := readFile(w, tid, "stat")
	if w.errno != 0 {
		return nil
	}
	// The second field is the thread's name in parentheses, and may hold anything.
	at := length - 1
	for at > 0 && w.text[at] != ')' {
		at--
	}
	for seen := 2; at > 0 && at < length-1; at++ {
		if w.text[at] == ' ' {
			if seen++; seen == field {
				return &w.text[at+1]
			}
		}
	}
	w.errno = syscall.ESRCH
	return nil
}

// readSleepingCall fills w.call, but for its result, if the thread sleeps in a system call.
//
//go:nosplit
//go:norace
func (w *workspace) readSleepingCall(tid uintptr) bool {
	const pcField = 8 // after the number, six arguments and the stack pointer
	length, field := readFile(w, tid, "syscall"), 0
	w.call.number = number(&w.text[0], 10)
	for at := range length {
		if w.text[at] != 'x' {
			continue
		}
		if w.call.pc = number(&w.text[at+1], 16); field < len(w.call.args) {
			w.call.args[field] = w.call.pc
		}
		field++
	}
	return field == pcField
}

// readThreadFile puts a file of /proc/self/task/tid into w.text, ended by a zero, and sets errno.
//
//go:nosplit
//go:norace
func (w *workspace) readThreadFile(tid uintptr, name string) (length int) {
	at := len(w.path) - len(name) - 2
	w.path[at] = '/'
	for i := range len(name) {
		w.path[at+1+i] = name[i]
	}
	for ; tid > 0; tid /= 10 {
		at--
		w.path[at] = '0' + byte(tid%10)
	}
	var fd, n uintptr
	if fd, w.errno = call(unix.SYS_OPENAT, uintptr(orders.tasks), uintptr(unsafe.Pointer(&w.path[at])), unix.O_RDONLY|unix.O_CLOEXEC, 0); w.errno == 0 {
		if n, w.errno = call(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&w.text)), uintptr(len(w.text)-1), 0); w.errno == 0 {
			length = int(n)
		}
		_, _ = call(unix.SYS_CLOSE, fd, 0, 0, 0)
	}
	w.text[length] = 0
	return length
}

//go:nosplit
//go:norace
func number(digit *byte, base uintptr) (n uintptr) {
	for ; ; digit = (*byte)(unsafe.Add(unsafe.Pointer(digit), 1)) {
		switch {
		case '0' <= *digit && *digit <= '9':
			n = n*base + uintptr(*digit-'0')
		case 'a' <= *digit && *digit <= 'f' && base == 16:
			n = n*base + uintptr(*digit-'a') + 10
		default:
			return n
		}
	}
}

// sleep gives way to a thread that needs this core. Yielding would queue us behind strangers.
//
//go:nosplit
//go:norace
func (w *workspace) sleep(nanoseconds int64) {
	w.time.Sec, w.time.Nsec = 0, nanoseconds
	_, _ = call(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&w.time)), 0, 0, 0)
}

//go:nosplit
//go:norace
func (w *workspace) now() int64 {
	_, _ = call(unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&w.time)), 0, 0)
	return w.time.Sec*1e9 + w.time.Nsec
}
