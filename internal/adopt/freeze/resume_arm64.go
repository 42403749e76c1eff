package freeze

// Before an arm64 thread stops, the kernel has forgotten that it was in a system
// call, and put the result where the first argument was. So the helper looks at
// each thread beforehand, and resumes only a call like one that it saw it sleep in.

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	sysEpollWait        = ^uintptr(0) // There is none.
	callInstructionSize = 4
)

// callNotes holds what threads were last seen in, by thread ID modulo its length.
type callNotes struct {
	seen    [1024]struct{ thread, number, first, pc uintptr }
	resumed [256]uintptr // the threads of this freeze
	count   int
	number  int32
}

// begin forgets the threads of a helper that was killed.
func (n *callNotes) begin() { n.count = 0 }

//go:nosplit
//go:norace
func (w *workspace) noteCall(tid uintptr) {
	if w.readSleepingCall(tid) && w.call.number != unix.SYS_FUTEX && w.call.pc != continueAddress()+callInstructionSize {
		seen := &w.notes.seen[tid%uintptr(len(w.notes.seen))]
		seen.thread, seen.number, seen.first, seen.pc = tid, w.call.number, w.call.args[0], w.call.pc
	}
}

// readReturningCall fills w.call if the thread has stopped on its way out of a system call.
//
//go:nosplit
//go:norace
func (w *workspace) readReturningCall(tid uintptr) bool {
	r, seen := &w.registers, &w.notes.seen[tid%uintptr(len(w.notes.seen))]
	if seen.thread != tid || w.notes.count == len(w.notes.resumed) || !w.generalRegisters(unix.PTRACE_GETREGSET, tid) || uintptr(r.Regs[8]) != seen.number ||
		uintptr(r.Pc) != seen.pc && uintptr(r.Pc) != continueAddress()+callInstructionSize {
		return false
	}
	// With a number put back, /proc shows the first argument of the thread's latest
	// call. That is another one if a signal handler has just returned here.
	w.setCallNumber(tid, int32(seen.number))
	known := w.readSleepingCall(tid)
	w.setCallNumber(tid, -1)
	w.call.result = int(r.Regs[0])
	return known && w.call.args[0] == seen.first
}

//go:nosplit
//go:norace
func (w *workspace) setCallNumber(tid uintptr, n int32) {
	w.notes.number = n
	w.registerSet(unix.PTRACE_SETREGSET, tid, unix.NT_ARM_SYSTEM_CALL, unsafe.Pointer(&w.notes.number), unsafe.Sizeof(n))
}

// writeCall has the thread make w.call.
//
//go:nosplit
//go:norace
func (w *workspace) writeCall(tid uintptr) {
	for i := range w.call.args {
		w.registers.Regs[i] = uint64(w.call.args[i])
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
		pending := w.signalSet(length, "\nSigPnd:\t") | w.signalSet(length, "\nShdPnd:\t")
		if pending&^w.signalSet(length, "\nSigBlk:\t")&w.signalSet(length, "\nSigCgt:\t") != 0 && w.generalRegisters(unix.PTRACE_GETREGSET, tid) {
			w.call.pc, w.call.result = uintptr(w.registers.Pc)+callInstructionSize, -int(unix.EINTR)
			w.writeResult(tid)
		}
	}
}

//go:nosplit
//go:norace
func (w *workspace) signalSet(length int, label string) uintptr {
	for at, matched := 0, 0; at < length; at++ {
		if w.text[at] != label[matched] {
			matched = 0
		} else if matched++; matched == len(label) {
			return number(&w.text[at+1], 16)
		}
	}
	return 0
}

//go:nosplit
//go:norace
func (w *workspace) continuationRegister() *uint64 { return &w.registers.Regs[16] }
