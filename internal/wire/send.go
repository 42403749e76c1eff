package wire

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Send writes all of the parts. Unlike Write, it raises no SIGPIPE if the peer has gone:
// inside a C program that signal is the program's, and by default kills it.
func Send(conn io.Writer, parts ...[]byte) error {
	socket, isSocket := conn.(syscall.Conn)
	if !isSocket {
		_, err := (*net.Buffers)(&parts).WriteTo(conn)
		return err
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var refusal error
	err = raw.Write(func(fd uintptr) (done bool) {
		for len(parts) > 0 {
			switch sent, err := unix.SendmsgBuffers(int(fd), parts, nil, nil, unix.MSG_NOSIGNAL); {
			case err == nil:
				parts = unsent(parts, sent)
			case errors.Is(err, unix.EINTR):
			case errors.Is(err, unix.EAGAIN):
				return false
			default:
				refusal = os.NewSyscallError("sendmsg", err)
				return true
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	return refusal
}

func unsent(parts [][]byte, sent int) [][]byte {
	for ; len(parts) > 0 && sent >= len(parts[0]); parts = parts[1:] {
		sent -= len(parts[0])
	}
	if len(parts) > 0 {
		parts[0] = parts[0][sent:]
	}
	return parts
}
