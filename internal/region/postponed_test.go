package region

import (
	"bytes"
	"errors"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/shared"
)

// pin registers memory with an io_uring, which holds its pages as a transfer under way would.
func pin(t *testing.T, memory []byte) (unpin func()) {
	const register, unregister = 0, 1
	var parameters [30]uint32
	vector := unix.Iovec{Base: &memory[0], Len: uint64(len(memory))}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&parameters)), 0)
	if errno == 0 {
		_, _, errno = unix.Syscall6(unix.SYS_IO_URING_REGISTER, fd, register, uintptr(unsafe.Pointer(&vector)), 1, 0, 0)
	}
	if errno != 0 {
		need.Hardware(t, "pinning pages takes an RDMA device, or io_uring")
	}
	return func() {
		_, _, _ = unix.Syscall6(unix.SYS_IO_URING_REGISTER, fd, unregister, 0, 0, 0, 0)
		unix.Close(int(fd))
	}
}

func TestPassingRefusalIsTriedAgain(t *testing.T) {
	child.Run(t, func() {
		g, memory := adopting(t, settings.AdoptAuto, func() {}), bytes.Repeat([]byte{7}, partSize/4)
		defer g.Close()
		start := attach(t, g, memory)
		unpin := pin(t, memory)
		hot := Range{start, start + 8}
		if got := ask(t, g, hot, false); got.Size() > 0 {
			t.Fatal("adopted pinned pages")
		}
		if !errors.Is(g.Refusal(start), adopt.ErrBusy) {
			need.Hardware(t, "this kernel cannot tell when pages are no longer held")
		}
		// A query gives up in the end, with the reason.
		child.WantError(t, g.Adopt(start), adopt.ErrBusy, "")
		r := wantState(t, g, start, Postponed)
		unpin()
		shared.Eventually(t, "the adoption", func() bool { return !r.Asked() && ask(t, g, hot, false).Size() > 0 })
		child.Must(t, g.Refusal(start))
	})
}
