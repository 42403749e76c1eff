package freeze

import "golang.org/x/sys/unix"

const (
	sysEpollWait        = unix.SYS_EPOLL_WAIT
	callInstructionSize = 2
)

// callNotes is empty, as the registers tell all.
type callNotes struct{}

func (*callNotes) begin() {}

//go:nosplit
//go:norace
func (*workspace) noteCall(uintptr) {}

//go:nosplit
//go:norace
func (*workspace) yieldToSignals() {}

// readReturningCall fills w.call if the thread has stopped on its way out of a system call.
//
//go:nosplit
//go:norace
func (w *workspace) readReturningCall(tid uintptr) bool {
	r, c := &w.registers, &w.call
	// Only the 64-bit instruction leaves its return address in CX.
	if !w.generalRegisters(unix.PTRACE_GETREGSET, tid) || int64(r.Orig_rax) < 0 || r.Rcx != r.Rip {
		return false
	}
	c.number, c.pc, c.result = uintptr(r.Orig_rax), uintptr(r.Rip), int(r.Rax)
	c.args[0], c.args[1], c.args[2] = uintptr(r.Rdi), uintptr(r.Rsi), uintptr(r.Rdx)
	c.args[3], c.args[4], c.args[5] = uintptr(r.R10), uintptr(r.R8), uintptr(r.R9)
	return true
}

// writeCall has the thread make w.call. If a signal handler runs first, the kernel ends the call with EINTR.
//
//go:nosplit
//go:norace
func (w *workspace) writeCall(tid uintptr) {
	const restartUnlessHandled = -514 // ERESTARTNOHAND
	r, c := &w.registers, &w.call
	r.Rdi, r.Rsi, r.Rdx = uint64(c.args[0]), uint64(c.args[1]), uint64(c.args[2])
	r.R10, r.R8, r.R9 = uint64(c.args[3]), uint64(c.args[4]), uint64(c.args[5])
	c.result = restartUnlessHandled
	w.writeResult(tid)
}

//go:nosplit
//go:norace
func (w *workspace) writeResult(tid uintptr) {
	w.registers.Rip, w.registers.Rax = uint64(w.call.pc), uint64(w.call.result)
	w.generalRegisters(unix.PTRACE_SETREGSET, tid)
}

//go:nosplit
//go:norace
func (w *workspace) continuationRegister() *uint64 { return &w.registers.Rbx }
