package adopt

import (
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// A policy is a NUMA memory policy; the zero value is the default. Where these
// system calls are missing or filtered, the program cannot have set one either.
type policy struct {
	mode  int32
	nodes [maxNodes / 64]uint64
}

const (
	maxNodes       = 1024
	modePreferred  = 1
	ofThread       = 0
	ofAddress      = 2
	ofAllowedNodes = 4
)

func getPolicy(address, what uintptr) (p policy) {
	_, _, _ = unix.RawSyscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&p.mode)), uintptr(unsafe.Pointer(&p.nodes)), maxNodes+1, address, what, 0)
	return p
}

func policyAt(address uintptr) policy { return getPolicy(address, ofAddress) }

func (p policy) isDefault() bool { return p.mode == 0 }

// apply sets the policy of fresh memory.
func (p policy) apply(r vma.Range) {
	if !p.isDefault() {
		p.force(r)
	}
}

func (p policy) force(r vma.Range) {
	_, _, _ = unix.Syscall6(unix.SYS_MBIND, r.Start, r.Size(), uintptr(p.mode), uintptr(unsafe.Pointer(&p.nodes)), maxNodes+1, 0)
}

// orHomeOf returns the policy under which to copy m: the program's own for that
// memory, else the process's (numactl), else one that keeps it on its node.
func (p policy) orHomeOf(m vma.Mapping) policy {
	if !p.isDefault() {
		return p
	}
	allowed := 0
	for _, word := range getPolicy(0, ofAllowedNodes).nodes {
		allowed += bits.OnesCount64(word)
	}
	if allowed < 2 {
		return p
	}
	if process := getPolicy(0, ofThread); !process.isDefault() {
		return process
	}
	node := homeNode(m)
	p.mode, p.nodes[node/64] = modePreferred, 1<<(node%64)
	return p
}

// homeNode returns the node of most pages in a sample of m. Untouched memory, and
// a file's pages that any process may have read in, belong where this one runs.
func homeNode(m vma.Mapping) (home uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, 0, uintptr(unsafe.Pointer(&home)), 0)
	const samples = 32
	var addresses [samples]uintptr
	var nodes [samples]int32
	for i := range addresses {
		addresses[i] = m.Start + m.Size()/samples*uintptr(i)
	}
	_, _, errno := unix.Syscall6(unix.SYS_MOVE_PAGES, 0, samples, uintptr(unsafe.Pointer(&addresses)), 0, uintptr(unsafe.Pointer(&nodes)), 0)
	if errno != 0 || m.Inode != 0 && m.Access&vma.Shared == 0 {
		return home
	}
	var votes [maxNodes]uint8
	for _, node := range nodes {
		if node >= 0 {
			if votes[node]++; votes[node] > votes[home] {
				home = uint32(node)
			}
		}
	}
	return home
}

// isLocked asks msync, which refuses to invalidate locked memory and otherwise does nothing.
func isLocked(r vma.Range) bool {
	_, _, errno := unix.RawSyscall(unix.SYS_MSYNC, r.Start, r.Size(), unix.MS_INVALIDATE)
	return errno == unix.EBUSY
}

// restore gives swapped pages what m had. It comes after the swap, which needs
// writable staging, and which returns the old pages' share of RLIMIT_MEMLOCK.
func restore(m vma.Mapping, locked bool) {
	if m.Access&vma.ReadWrite != vma.ReadWrite {
		_ = unix.Mprotect(m.Bytes(), m.Access.Protection())
	}
	if locked {
		_ = unix.Mlock(m.Bytes())
	}
}
