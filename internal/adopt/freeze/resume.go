package freeze

// Any stop wakes a thread from its system call. Linux restarts most calls, but
// ends a transfer with the count so far, and some waits with EINTR. The helper
// hides both: it sends the thread to the routine continueCall, which makes the
// rest of the call, adds up the counts, and returns to where the first call would
// have. That needs no tracer, so it may last long after the freeze.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A systemCall is one that a thread is in, or is returning from.
type systemCall struct {
	number uintptr
	args   [6]uintptr
	pc     uintptr // after the instruction
	result int
}

// A continuation is the state of one thread in continueCall.
type continuation struct {
	thread   uintptr // 0 if this one is free
	done     uintptr // bytes that the earlier parts have moved
	pc       uintptr
	args     [6]uintptr
	first    uintptr // argument of the present part, for arm64
	register uintptr // what the register held that now points here
	deadline int64   // of a wait with a timeout, counted from its first interruption
	timeout  unix.Timespec
	message  message
	vector   [1024]span // IOV_MAX
}

// These are struct iovec and struct msghdr, without pointers.
type (
	span    struct{ base, size uintptr }
	message struct{ _, _, vector, count, control, _, _ uintptr }
)

// continueAddress returns the address of continueCall, which starts with the system call.
func continueAddress() uintptr

// resume lets a stopped thread go on with its call once the freeze is over.
//
//go:nosplit
//go:norace
func (w *workspace) resume(tid uintptr) {
	if !w.readReturningCall(tid) {
		return
	}
	if w.call.result == -int(unix.EINTR) && resumeWait(w, tid) || w.call.result > 0 && resumeTransfer(w, tid) {
		w.writeCall(tid)
	}
}

// wantsWholeCount tells whether w.call, left alone, returns only when all its bytes have moved.
//
//go:nosplit
//go:norace
func (w *workspace) wantsWholeCount() bool {
	const memoryDevices = 1 // such as /dev/zero and /dev/urandom
	args := &w.call.args
	switch w.call.number {
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITEV2:
		kind := w.fileKind(args[0])
		return kind == unix.S_IFIFO || kind == unix.S_IFSOCK || kind == unix.S_IFCHR
	case unix.SYS_READ, unix.SYS_READV:
		return w.fileKind(args[0]) == unix.S_IFCHR && w.file.Rdev_major == memoryDevices
	case unix.SYS_GETRANDOM:
		return true
	case unix.SYS_SENDTO:
		return args[3]&(unix.MSG_ZEROCOPY|unix.MSG_FASTOPEN) == 0
	case unix.SYS_SENDMSG:
		return args[2]&(unix.MSG_ZEROCOPY|unix.MSG_FASTOPEN) == 0
	case unix.SYS_RECVFROM:
		return w.waitsForAll(args[0], args[3])
	case unix.SYS_RECVMSG:
		return w.waitsForAll(args[0], args[2])
	case unix.SYS_SENDFILE: // Into a pipe, these two move only what fits.
		return w.fileKind(args[0]) == unix.S_IFSOCK
	case unix.SYS_SPLICE:
		return w.fileKind(args[2]) == unix.S_IFSOCK
	}
	return false
}

// resumeTransfer turns w.call into what remains of it. Where the count was short
// for a reason of its own, the rest meets that reason again and adds nothing.
//
//go:nosplit
//go:norace
func (w *workspace) resumeTransfer(tid uintptr) bool {
	if !w.wantsWholeCount() {
		return false
	}
	args, moved := &w.call.args, uintptr(w.call.result)
	var address, size *uintptr
	switch w.call.number {
	case unix.SYS_WRITEV, unix.SYS_PWRITEV2, unix.SYS_READV:
		c := skipInVector(w, tid, args[1], args[2])
		if c != nil {
			args[1], args[2] = c.message.vector, c.message.count
		}
		return c != nil
	case unix.SYS_SENDMSG, unix.SYS_RECVMSG:
		// Control data goes with the first part. For a second one, the size of its buffer is no longer known.
		m := (*message)(unsafe.Add(nil, args[1]))
		if w.call.number == unix.SYS_RECVMSG && m.control != 0 {
			return false
		}
		c := skipInVector(w, tid, m.vector, m.count)
		if c != nil {
			args[1] = uintptr(unsafe.Pointer(&c.message))
		}
		return c != nil
	case unix.SYS_GETRANDOM:
		address, size = &args[0], &args[1]
	case unix.SYS_SENDFILE:
		size = &args[3]
	case unix.SYS_SPLICE:
		size = &args[4]
	default:
		address, size = &args[1], &args[2]
	}
	if moved >= *size || w.advance(tid) == nil {
		return false
	}
	if *size -= moved; address != nil {
		*address += moved
	}
	if w.call.number == unix.SYS_SPLICE { // Having moved some, it would not wait for its pipe to fill again.
		args[5] |= unix.SPLICE_F_NONBLOCK
	}
	return true
}

// skipInVector puts what remains of a vector, if anything does, into the message of a continuation.
//
//go:nosplit
//go:norace
func (w *workspace) skipInVector(tid, vector, count uintptr) *continuation {
	spans, first, skip := (*[len(w.continuations[0].vector)]span)(unsafe.Add(nil, vector)), uintptr(0), uintptr(w.call.result)
	for ; first < count && skip >= spans[first].size; first++ {
		skip -= spans[first].size
	}
	if first == count {
		return nil
	}
	c := w.advance(tid)
	if c == nil {
		return nil
	}
	for i := first; i < count; i++ {
		c.vector[i-first] = span{spans[i].base + skip, spans[i].size - skip}
		skip = 0
	}
	c.message.vector, c.message.count = uintptr(unsafe.Pointer(&c.vector)), count-first
	return c
}

//go:nosplit
//go:norace
func (w *workspace) advance(tid uintptr) *continuation {
	c := w.continuationOf(tid)
	if c != nil {
		c.done, c.deadline = c.done+uintptr(w.call.result), 0
	}
	return c
}

// resumeWait makes w.call again. How long it had waited is not known, so its timeout
// starts afresh, but only once: a series of freezes must not put it off for ever.
//
//go:nosplit
//go:norace
func (w *workspace) resumeWait(tid uintptr) bool {
	args := &w.call.args
	switch w.call.number {
	case sysEpollWait, unix.SYS_EPOLL_PWAIT:
		// Go's own poller knows how much time is left, and its timers would be late.
		const eventsOfGo = 128
		if w.call.pc == orders.goCalls && args[2] == eventsOfGo {
			return false
		}
		if milliseconds := int64(int32(args[3])); milliseconds > 0 {
			left, _ := w.timeLeft(tid, milliseconds*1e6)
			args[3] = uintptr((left + 1e6 - 1) / 1e6)
			return left >= 0
		}
		return true
	case unix.SYS_SEMOP:
		return true
	case unix.SYS_IO_URING_ENTER:
		const hasTimeout = 8 // IORING_ENTER_EXT_ARG
		return args[3]&hasTimeout == 0
	case unix.SYS_RT_SIGTIMEDWAIT:
		return w.shorten(tid, &args[2])
	case unix.SYS_EPOLL_PWAIT2, unix.SYS_SEMTIMEDOP:
		return w.shorten(tid, &args[3])
	case unix.SYS_IO_GETEVENTS:
		return w.shorten(tid, &args[4])
	case unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG, unix.SYS_ACCEPT, unix.SYS_ACCEPT4:
		return w.resumeOnSocket(tid, args[0], unix.SO_RCVTIMEO)
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITEV2, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_SENDFILE, unix.SYS_CONNECT:
		return w.resumeOnSocket(tid, args[0], unix.SO_SNDTIMEO)
	case unix.SYS_SPLICE:
		return w.resumeOnSocket(tid, args[0], unix.SO_RCVTIMEO) || w.resumeOnSocket(tid, args[2], unix.SO_SNDTIMEO)
	}
	return false
}

// shorten replaces an argument that points to a timespec, or is null.
//
//go:nosplit
//go:norace
func (w *workspace) shorten(tid uintptr, argument *uintptr) bool {
	timeout := (*unix.Timespec)(unsafe.Add(nil, *argument))
	if *argument == 0 || timeout.Sec > forEver {
		return true
	}
	left, c := w.timeLeft(tid, timeout.Sec*1e9+timeout.Nsec)
	if c != nil {
		c.timeout.Sec, c.timeout.Nsec, *argument = left/1e9, left%1e9, uintptr(unsafe.Pointer(&c.timeout))
	}
	return c != nil
}

// forEver is a number of seconds that is not worth counting down, and might overflow.
const forEver = 1 << 30

// resumeOnSocket cannot shorten the socket's timeout, so it ends a call whose time is up.
//
//go:nosplit
//go:norace
func (w *workspace) resumeOnSocket(tid, fd, option uintptr) bool {
	if !w.socketOption(fd, option) || w.option[0]|w.option[1] == 0 {
		return false
	}
	left, c := w.timeLeft(tid, min(w.option[0], forEver)*1e9+w.option[1]*1e3)
	if left == 0 {
		if w.call.result = -int(unix.EAGAIN); w.call.number == unix.SYS_CONNECT {
			w.call.result = -int(unix.EINPROGRESS)
		}
		w.writeResult(tid)
		return false
	}
	return c != nil
}

// timeLeft is negative if no continuation is free.
//
//go:nosplit
//go:norace
func (w *workspace) timeLeft(tid uintptr, timeout int64) (int64, *continuation) {
	c, now := findContinuation(w, tid), w.now()
	if c == nil {
		return -1, nil
	}
	if c.deadline == 0 {
		c.deadline = now + timeout
	}
	return max(0, c.deadline-now), c
}

// continuationOf returns the one that the thread is in, or else sends it into a new one, if any is free.
//
//go:nosplit
//go:norace
func (w *workspace) continuationOf(tid uintptr) *continuation {
	register, inside := w.continuationRegister(), continueAddress()+callInstructionSize
	if w.call.pc == inside {
		return w.currentContinuation()
	}
	for i := range w.continuations {
		c := &w.continuations[i]
		if c.thread != 0 { // A cancelled thread does not give it back.
			if _, errno := call(unix.SYS_TGKILL, orders.pid, c.thread, 0, 0); errno != unix.ESRCH {
				continue
			}
		}
		c.thread, c.done, c.deadline, c.pc, c.register = tid, 0, 0, w.call.pc, uintptr(*register)
		for j := range c.args {
			c.args[j] = w.call.args[j]
		}
		w.call.pc, *register = inside, uint64(uintptr(unsafe.Pointer(c)))
		return c
	}
	return nil
}

//go:nosplit
//go:norace
func (w *workspace) currentContinuation() *continuation {
	return (*continuation)(unsafe.Add(nil, *w.continuationRegister()))
}

//go:nosplit
//go:norace
func (w *workspace) waitsForAll(fd, flags uintptr) bool {
	return flags&(unix.MSG_WAITALL|unix.MSG_PEEK|unix.MSG_OOB|unix.MSG_ERRQUEUE) == unix.MSG_WAITALL &&
		w.socketOption(fd, unix.SO_TYPE) && w.option[0] == unix.SOCK_STREAM
}

// socketOption fills w.option with an int or a timeval.
//
//go:nosplit
//go:norace
func (w *workspace) socketOption(fd, option uintptr) bool {
	w.option[0], w.option[1], w.optionSize = 0, 0, uint32(unsafe.Sizeof(w.option))
	_, _, errno := syscall.RawSyscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, option, uintptr(unsafe.Pointer(&w.option)), uintptr(unsafe.Pointer(&w.optionSize)), 0)
	return errno == 0
}

// fileKind does not ask a file server, as fstat might.
//
//go:nosplit
//go:norace
func (w *workspace) fileKind(fd uintptr) uint16 {
	empty := uintptr(unsafe.Pointer(&w.path[len(w.path)-1]))
	if _, _, errno := syscall.RawSyscall6(unix.SYS_STATX, fd, empty, unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, uintptr(unsafe.Pointer(&w.file)), 0); errno != 0 {
		return 0
	}
	return w.file.Mode & unix.S_IFMT
}
