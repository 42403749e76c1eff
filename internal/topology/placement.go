package topology

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/mempolicy.h.
const (
	mpolPreferred = 1
	mpolNode      = 1 << 0
	mpolAddress   = 1 << 1
)

// mask is a kernel bit set that is wide enough for the largest NR_CPUS.
type mask [8192 / 64]uint64

func maskOf(members ...int) (*mask, error) {
	var m mask
	for _, i := range members {
		if i < 0 || i >= 64*len(m) {
			return nil, unix.EINVAL
		}
		m[i/64] |= 1 << (i % 64)
	}
	return &m, nil
}

// AllowedCPUs returns the CPUs that this process may run on, ascending.
func AllowedCPUs() ([]int, error) {
	var m mask
	if _, _, errno := unix.RawSyscall(unix.SYS_SCHED_GETAFFINITY, uintptr(os.Getpid()), unsafe.Sizeof(m), uintptr(unsafe.Pointer(&m))); errno != 0 {
		return nil, os.NewSyscallError("sched_getaffinity", errno)
	}
	var cpus []int
	for i, word := range m {
		for cpu := 64 * i; word != 0; cpu, word = cpu+1, word>>1 {
			if word&1 != 0 {
				cpus = append(cpus, cpu)
			}
		}
	}
	return cpus, nil
}

// BindThread confines the calling thread, and the processes that it goes on to
// start, to the given CPUs. The goroutine must be locked to its thread.
func BindThread(cpus []int) error {
	m, err := maskOf(cpus...)
	if err == nil {
		if _, _, errno := unix.RawSyscall(unix.SYS_SCHED_SETAFFINITY, 0, unsafe.Sizeof(*m), uintptr(unsafe.Pointer(m))); errno != 0 {
			err = errno
		}
	}
	if err != nil {
		return fmt.Errorf("bind to CPUs %v: %w", cpus, err)
	}
	return nil
}

// Prefer asks that the untouched pages of mem, which starts at a page boundary,
// be taken from the given NUMA node. For node -1 it does nothing.
func Prefer(mem []byte, node int) error {
	if node == -1 || len(mem) == 0 {
		return nil
	}
	m, err := maskOf(node)
	if err == nil {
		// The kernel reads one bit less than it is told to.
		if _, _, errno := unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&mem[0])), uintptr(len(mem)),
			mpolPreferred, uintptr(unsafe.Pointer(m)), uintptr(node+2), 0); errno != 0 {
			err = errno
		}
	}
	if err != nil {
		return fmt.Errorf("place %d bytes on NUMA node %d: %w", len(mem), node, err)
	}
	return nil
}

// NodeOf returns the NUMA node of the page at p, which it faults in if need be.
func NodeOf(p unsafe.Pointer) (int, error) {
	var node int32
	if _, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&node)), 0, 0, uintptr(p), mpolNode|mpolAddress, 0); errno != 0 {
		return -1, os.NewSyscallError("get_mempolicy", errno)
	}
	return int(node), nil
}
