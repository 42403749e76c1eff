package wire

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/testing/child"
)

func TestSendOutlastsAFullSocket(t *testing.T) {
	ends := socketPair(t)
	want := make([]byte, 3<<20)
	rand.Read(want)
	sent := make(chan error, 1)
	go func() { sent <- errors.Join(Send(ends[0], want[:1<<20+1], nil, want[1<<20+1:], nil), ends[0].Close()) }()
	got, err := io.ReadAll(ends[1])
	child.Must(t, errors.Join(err, <-sent))
	if !bytes.Equal(got, want) {
		t.Errorf("%d bytes arrived, which differ from the %d sent", len(got), len(want))
	}
}

func TestSendRaisesNoSIGPIPE(t *testing.T) {
	ends := socketPair(t)
	child.Must(t, ends[1].(*net.UnixConn).CloseRead())
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var pipe, before, pending unix.Sigset_t
	pipe.Val[0] = 1 << (unix.SIGPIPE - 1)
	child.Must(t, unix.PthreadSigmask(unix.SIG_BLOCK, &pipe, &before))
	err := Send(ends[0], []byte("unheard"))
	_, _, errno := unix.RawSyscall(unix.SYS_RT_SIGPENDING, uintptr(unsafe.Pointer(&pending)), 8, 0)
	child.Must(t, unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil))
	child.WantError(t, err, unix.EPIPE, "")
	if errno != 0 || pending.Val[0]&pipe.Val[0] != 0 {
		t.Errorf("pending signals: %#x (error number %d)", pending.Val[0], errno)
	}
}
