// Package cma copies to and from the memory of another process with Linux's
// Cross Memory Attach, process_vm_readv(2) and process_vm_writev(2). It takes
// one copy and no help from the other process.
//
// Transfers have no limit on length or on the number of spans, and allocate
// nothing. They are not atomic: after an error, a prefix may have been copied.
package cma

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	// ErrDenied reports that the kernel does not let this process reach the other.
	ErrDenied = errors.New("cma: access denied")
	// ErrGone reports that the process has exited, or that its PID names another one here.
	ErrGone = errors.New("cma: no such process")
	// ErrFault reports a range that is not mapped, not writable, or malformed.
	ErrFault = errors.New("cma: bad range")
)

// A Process is another process whose memory can be reached. It holds only a
// PID, so drop it when that process exits.
type Process struct {
	pid int
}

// PID returns the process's ID, as this process's namespace numbers it.
func (p Process) PID() int { return p.pid }

// A Span is a range of the other process's memory.
type Span struct { // The kernel reads it as a struct iovec.
	Address uintptr
	Length  int
}

// Probe tries both directions on process pid, which must keep token, unchanged
// and writable, at address. The token should be random: across PID namespaces a
// read can succeed on the wrong process, and only the token tells. Nothing is
// written unless it matches.
func Probe(pid int, address uintptr, token []byte) (Process, error) {
	if len(token) == 0 {
		return Process{}, fmt.Errorf("%w: an empty token proves nothing", ErrFault)
	}
	if pid <= 0 || pid != int(int32(pid)) {
		return Process{}, fmt.Errorf("%w: PID %d; the process may be in another PID namespace", ErrGone, pid)
	}
	p := Process{pid}
	found := make([]byte, len(token))
	err := p.Read(found, address)
	if errors.Is(err, ErrFault) || err == nil && !bytes.Equal(found, token) {
		err = fmt.Errorf("%w: PID %d does not hold the token at %#x; the process may be in another PID namespace", ErrGone, pid, address)
	}
	if err == nil {
		err = p.Write(token, address)
	}
	if err != nil {
		return Process{}, err
	}
	return p, nil
}

// Read fills local from the address remote.
func (p Process) Read(local []byte, remote uintptr) error {
	return p.transfer(unix.SYS_PROCESS_VM_READV, local, []Span{{remote, len(local)}})
}

// Write copies local to the address remote.
func (p Process) Write(local []byte, remote uintptr) error {
	return p.transfer(unix.SYS_PROCESS_VM_WRITEV, local, []Span{{remote, len(local)}})
}

// Gather fills local from the spans, in order. Their lengths must add up to len(local).
func (p Process) Gather(local []byte, remote []Span) error {
	return p.transfer(unix.SYS_PROCESS_VM_READV, local, remote)
}

// Scatter copies local to the spans, in order. Their lengths must add up to len(local).
func (p Process) Scatter(local []byte, remote []Span) error {
	return p.transfer(unix.SYS_PROCESS_VM_WRITEV, local, remote)
}

const (
	maxSpans = 1024 // IOV_MAX
	// Shorter transfers end before Go's scheduler could use the processor for anything else.
	briefBytes = 16 << 10
)

// transfer resumes wherever the kernel stops: after IOV_MAX spans, just short
// of 2 GiB, or before a bad page, which the next call then reports.
func (p Process) transfer(trap uintptr, local []byte, remote []Span) error {
	if err := checkLengths(len(local), remote); err != nil {
		return err
	}
	for done := 0; len(local) > 0; { // done counts bytes from the start of remote[0]
		for done >= remote[0].Length {
			done -= remote[0].Length
			remote = remote[1:]
		}
		batch := remote[:min(len(remote), maxSpans)]
		if done > 0 {
			batch = []Span{{remote[0].Address + uintptr(done), remote[0].Length - done}}
		}
		n, errno := p.call(trap, local, batch)
		if errno == unix.ESRCH {
			n, errno = p.callAnyThread(trap, local, batch)
		}
		if errno != 0 || n == 0 {
			return p.explain(errno, batch[0].Address)
		}
		local = local[n:]
		done += n
	}
	return nil
}

func checkLengths(want int, spans []Span) error {
	left := want
	for i, span := range spans {
		if span.Length < 0 || span.Length > left {
			return fmt.Errorf("%w: span %d has length %d, with %d of %d local bytes left", ErrFault, i, span.Length, left, want)
		}
		left -= span.Length
	}
	if left != 0 {
		return fmt.Errorf("%w: the spans hold %d bytes, the local buffer %d", ErrFault, want-left, want)
	}
	return nil
}

func (p Process) call(trap uintptr, local []byte, remote []Span) (int, unix.Errno) {
	vector := struct {
		base   *byte
		length int
	}{&local[0], len(local)}
	if len(local) <= briefBytes {
		n, _, errno := unix.RawSyscall6(trap, uintptr(p.pid), uintptr(unsafe.Pointer(&vector)), 1,
			uintptr(unsafe.Pointer(&remote[0])), uintptr(len(remote)), 0)
		return int(n), errno
	}
	n, _, errno := unix.Syscall6(trap, uintptr(p.pid), uintptr(unsafe.Pointer(&vector)), 1,
		uintptr(unsafe.Pointer(&remote[0])), uintptr(len(remote)), 0)
	return int(n), errno
}

// callAnyThread reaches a process that runs on after its main thread has ended.
func (p Process) callAnyThread(trap uintptr, local []byte, remote []Span) (int, unix.Errno) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.pid))
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if n, errno := (Process{id}).call(trap, local, remote); errno != unix.ESRCH {
			return n, errno
		}
	}
	return 0, unix.ESRCH
}

func (p Process) explain(errno unix.Errno, address uintptr) error {
	switch errno {
	case unix.EPERM, unix.EACCES, unix.ENOSYS:
		return fmt.Errorf("%w to PID %d (kernel.yama.ptrace_scope, seccomp, or another user or user namespace): %w", ErrDenied, p.pid, errno)
	case unix.ESRCH:
		return fmt.Errorf("%w: PID %d", ErrGone, p.pid)
	case unix.EFAULT, 0:
		return fmt.Errorf("%w: cannot copy at %#x in PID %d", ErrFault, address, p.pid)
	}
	return fmt.Errorf("cma: copy at %#x in PID %d: %w", address, p.pid, errno)
}
