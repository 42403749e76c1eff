package node

import (
	"errors"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// reservedFD is a descriptor in reserve. It takes one even to hang up on a caller, who would
// otherwise wait out handshakeTime. A new connection may take its place while
// it is given up for that, so none counts until keep has succeeded after it.
type reservedFD struct {
	mu   sync.Mutex
	file *os.File
}

func (s *reservedFD) keep() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open()
}

func (s *reservedFD) open() error {
	if s.file != nil {
		return nil
	}
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		s.file = os.NewFile(uintptr(fd), "reserve")
	}
	return os.NewSyscallError("eventfd", err)
}

// turnAway hangs up on the first caller in the backlog, which so gets an error at once.
func (s *reservedFD) turnAway(listener net.Listener) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return control(listener.(syscall.Conn), func(fd int) error {
		// Accept runs out of descriptors with no caller too, and the program might take the place.
		if callers, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); callers < 1 {
			return errors.Join(syscall.EAGAIN, s.open())
		}
		s.file.Close()
		s.file = nil
		caller, _, err := syscall.Accept4(fd, syscall.SOCK_CLOEXEC)
		if err == nil {
			err = syscall.Close(caller)
		}
		return errors.Join(err, s.open())
	})
}
