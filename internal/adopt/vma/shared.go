package vma

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// FindShared is Find among the shared mappings, and also copies the mapping's
// name into a buffer that is not on a stack. It is safe during a freeze.
//
//go:nosplit
//go:norace
func (q *Query) FindShared(maps int, address uintptr, name []byte) (length int, errno syscall.Errno) {
	const procmapQuery, shared, coveringOrNext = 0xc0686611, 0x08, 0x10
	q.size, q.flags, q.address = uint64(unsafe.Sizeof(*q)), shared|coveringOrNext, uint64(address)
	q.name, q.nameSize = uintptr(unsafe.Pointer(&name[0])), uint32(len(name))
	_, _, errno = syscall.RawSyscall6(unix.SYS_IOCTL, uintptr(maps), procmapQuery, uintptr(unsafe.Pointer(q)), 0, 0, 0)
	return int(max(q.nameSize, 1) - 1), errno
}
