package adopt

import (
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// An asyncReader starts to read a file into b. Waiting returns the count.
type asyncReader func(fd int, b []byte) (wait func() int)

func linuxAIO(t testing.TB) asyncReader {
	var context uintptr
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&context)), 0); errno != 0 {
		need.Hardware(t, "this kernel has no AIO: "+errno.Error())
	}
	t.Cleanup(func() { _, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, context, 0, 0) })
	return func(fd int, b []byte) func() int {
		request := &[8]uint64{2: uint64(fd) << 32, 3: uint64(address(b)), 4: uint64(len(b))}
		if _, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, context, 1, uintptr(unsafe.Pointer(&request))); errno != 0 {
			t.Fatal(errno)
		}
		return func() int {
			var event [4]int64
			for {
				if n, _, _ := unix.Syscall6(unix.SYS_IO_GETEVENTS, context, 1, 1, uintptr(unsafe.Pointer(&event)), 0, 0); n == 1 {
					return int(event[2])
				}
			}
		}
	}
}

// A uring is an io_uring of one entry.
type uring struct {
	t            testing.TB
	fd           uintptr
	parameters   [30]uint32
	queues, slot []byte
}

const opReadFixed, opRead = 4, 22

func newUring(t testing.TB) *uring {
	const slotsOffset, workersAreThreads = 0x10000000, 1 << 9
	u := &uring{t: t}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&u.parameters)), 0)
	if errno != 0 || u.parameters[5]&workersAreThreads == 0 {
		need.Hardware(t, "pinning pages takes an RDMA device, or the io_uring of Linux 5.12")
	}
	var err error
	u.fd = fd
	u.queues, err = unix.Mmap(int(fd), 0, onePage, int(vma.ReadWrite), unix.MAP_SHARED)
	must(t, err)
	u.slot, err = unix.Mmap(int(fd), slotsOffset, 64, int(vma.ReadWrite), unix.MAP_SHARED)
	must(t, err)
	return u
}

func (u *uring) register(b []byte) (unregister func()) {
	vector := unix.Iovec{Base: &b[0], Len: uint64(len(b))}
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, u.fd, 0, uintptr(unsafe.Pointer(&vector)), 1, 0, 0); errno != 0 {
		u.t.Fatal(errno)
	}
	return func() {
		errno := unix.EINTR // Older kernels wait here, and a signal leaves the buffer registered.
		for errno == unix.EINTR {
			_, _, errno = unix.Syscall6(unix.SYS_IO_URING_REGISTER, u.fd, 1, 0, 0, 0, 0)
		}
		if errno != 0 {
			u.t.Error("unregistering:", errno)
		}
	}
}

func (u *uring) reader(operation uint64) asyncReader {
	const submitTail, doneHead, doneTail, doneMask, doneEntries = 11, 20, 21, 22, 25 // in parameters
	word := func(field int, skip uint32) *atomic.Uint32 {
		return (*atomic.Uint32)(unsafe.Pointer(&u.queues[u.parameters[field]+skip]))
	}
	return func(fd int, b []byte) func() int {
		*(*[8]uint64)(unsafe.Pointer(&u.slot[0])) = [8]uint64{operation | uint64(fd)<<32, 0, uint64(address(b)), uint64(len(b))}
		word(submitTail, 0).Add(1)
		if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, u.fd, 1, 0, 0, 0, 0); errno != 0 {
			u.t.Fatal(errno)
		}
		return func() int {
			head := word(doneHead, 0)
			for head.Load() == word(doneTail, 0).Load() {
				_, _, _ = unix.Syscall6(unix.SYS_IO_URING_ENTER, u.fd, 0, 1, 1, 0, 0)
			}
			defer head.Add(1)
			return int(int32(word(doneEntries, 16*(head.Load()&word(doneMask, 0).Load())+8).Load()))
		}
	}
}
