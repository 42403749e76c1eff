package node

import (
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// socketSet tracks the descriptors whose closing tells peers that this process has ended.
type socketSet struct {
	mu  sync.Mutex
	fds map[any]int
}

func (s *socketSet) add(socket any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fds == nil {
		s.fds = map[any]int{}
	}
	// This fails only if the socket is closed already.
	_ = control(socket.(syscall.Conn), func(fd int) error { s.fds[socket] = fd; return nil })
}

func (s *socketSet) remove(socket any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.fds, socket)
}

func (s *socketSet) close(conn net.Conn) {
	s.remove(conn)
	conn.Close()
}

// Sockets returns the descriptors that a forked child must close, or peers would
// not notice the parent's death.
func (n *Node) Sockets() []int {
	n.sockets.mu.Lock()
	defer n.sockets.mu.Unlock()
	return slices.Collect(maps.Values(n.sockets.fds))
}

// CredentialsOf returns who the other end was when it connected or listened, as the kernel tells it.
func CredentialsOf(conn *net.UnixConn) (credentials *unix.Ucred, err error) {
	err = control(conn, func(fd int) (err error) {
		credentials, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	return credentials, err
}

func control(conn syscall.Conn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}
