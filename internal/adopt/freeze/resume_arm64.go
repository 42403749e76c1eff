package freeze

// Before an arm64 thread stops, the kernel has forgotten that it was in a system
// call, and put the result where the first argument was. So the helper looks at each
// thread just beforehand, and resumes only the call that it saw it sleep in.

import "golang.org/x/sys/unix"

const (
	sysEpollWait        = ^uintptr(0) // There is none.
	callInstructionSize = 4
)

type callNotes struct {
	seen    [1024]sleeper // by thread ID, modulo its length
	resumed [256]uintptr  // the threads of this freeze
	count   int
}

// A sleeper is a thread asleep in a call.
type sleeper struct {
	thread, number, pc, sleeps uintptr
	args                       [6]uintptr
}

// begin forgets the threads of a helper that was killed.
func (n *callNotes) begin() { n.count = 0 }

// noteCall comes right before the thread is interrupted.
//
//go:nosplit
//go:norace
func (w *workspace) noteCall(tid uintptr) {
	seen := &w.notes.seen[tid%uintptr(len(w.notes.seen))]
	if seen.thread == tid {
		seen.thread = 0
	}
	if !w.readSleepingCall(tid) || w.call.number == unix.SYS_FUTEX || w.call.number == unix.SYS_NANOSLEEP {
		return
	}
	// The last look must be as late as can be.
	if sleeps := w.sleeps(tid); w.readSleepingCall(tid) {
		seen.thread, seen.number, seen.pc, seen.sleeps = tid, w.call.number, w.call.pc, sleeps
		for i := range seen.args {
			seen.args[i] = w.call.args[i]
		}
	}
}

//go:nosplit
//go:norace
func (w *workspace) sleeps(tid uintptr) uintptr {
	return w.statusField(readFile(w, tid, "status"), "\nvoluntary_ctxt_switches:\t", 10)
}

// readReturningCall fills w.call if the thread has stopped on its way out of a system call.
//
//go:nosplit
//go:norace
func (w *workspace) readReturningCall(tid uintptr) bool {
	r, c := &w.registers, &w.call
	if w.notes.count == len(w.notes.resumed) || !w.generalRegisters(unix.PTRACE_GETREGSET, tid) {
		return false
	}
	c.number, c.pc, c.result = uintptr(r.Regs[8]), uintptr(r.Pc), int(r.Regs[0])
	for i := range c.args {
		c.args[i] = uintptr(r.Regs[i])
	}
	if c.pc == continueAddress()+callInstructionSize {
		c.args[0] = w.currentContinuation().first
		return true
	}
	seen := &w.notes.seen[tid%uintptr(len(w.notes.seen))]
	c.args[0] = seen.args[0]
	same := seen.thread == tid && seen.number == c.number && seen.pc == c.pc
	for i := range c.args {
		same = same && seen.args[i] == c.args[i]
	}
	// The stop is one more sleep. After two, this may be a later call, on another descriptor.
	return same && w.sleeps(tid) == seen.sleeps+1
}

// writeCall has the thread make w.call.
//
//go:nosplit
//go:norace
func (w *workspace) writeCall(tid uintptr) {
	for i := range w.call.args {
		w.registers.Regs[i] = uint64(w.call.args[i])
	}
	if w.call.pc == continueAddress()+callInstructionSize {
		w.currentContinuation().first = w.call.args[0]
	}
	w.registers.Pc = uint64(w.call.pc - callInstructionSize)
	w.generalRegisters(unix.PTRACE_SETREGSET, tid)
	w.notes.resumed[w.notes.count] = tid
	w.notes.count++
}

//go:nosplit
//go:norace
func (w *workspace) writeResult(tid uintptr) {
	w.registers.Pc, w.registers.Regs[0] = uint64(w.call.pc), uint64(w.call.result)
	w.generalRegisters(unix.PTRACE_SETREGSET, tid)
}

// yieldToSignals ends the resumed calls of threads that are about to run a handler, as that would have.
//
//go:nosplit
//go:norace
func (w *workspace) yieldToSignals() {
	for ; w.notes.count > 0; w.notes.count-- {
		tid := w.notes.resumed[w.notes.count-1]
		length := readFile(w, tid, "status")
		pending := w.statusField(length, "\nSigPnd:\t", 16) | w.statusField(length, "\nShdPnd:\t", 16)
		if pending&^w.statusField(length, "\nSigBlk:\t", 16)&w.statusField(length, "\nSigCgt:\t", 16) != 0 && w.generalRegisters(unix.PTRACE_GETREGSET, tid) {
			w.call.pc, w.call.result = uintptr(w.registers.Pc)+callInstructionSize, -int(unix.EINTR)
			w.writeResult(tid)
		}
	}
}

//go:nosplit
//go:norace
func (w *workspace) statusField(length int, label string, base uintptr) uintptr {
	for at, matched := 0, 0; at < length; at++ {
		if w.text[at] != label[matched] {
			matched = 0
		} else if matched++; matched == len(label) {
			return number(&w.text[at+1], base)
		}
	}
	return 0
}

//go:nosplit
//go:norace
func (w *workspace) continuationRegister() *uint64 { return &w.registers.Regs[16] }
