package shm

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	maxSegments = 253 // the kernel's SCM_MAX_FD
	passVersion = 1
)

// Send passes up to 253 segments to the peer, which calls [Receive] at the same
// point of the stream. They stay open in the sender.
func Send(c *net.UnixConn, segments ...*Segment) error {
	if len(segments) > maxSegments {
		return fmt.Errorf("%w: %d segments in one message, at most %d", ErrLimit, len(segments), maxSegments)
	}
	var rights []byte
	if len(segments) > 0 {
		fds := make([]int, len(segments))
		for i, s := range segments {
			fds[i] = s.Fd()
		}
		rights = unix.UnixRights(fds...)
	}
	_, _, err := c.WriteMsgUnix([]byte{passVersion, byte(len(segments))}, rights, nil)
	runtime.KeepAlive(segments)
	if errors.Is(err, unix.ETOOMANYREFS) {
		return fmt.Errorf("%w: this user has more descriptors in flight than RLIMIT_NOFILE (ulimit -n): %w", ErrLimit, err)
	}
	if err != nil {
		return fmt.Errorf("shm: send: %w", err)
	}
	return nil
}

// Receive returns the segments of one [Send], in order. On an error it keeps no
// descriptor. If the peer has closed the connection, the error matches [io.EOF].
// The connection must not be read through a buffer, which would drop descriptors.
func Receive(c *net.UnixConn) ([]*Segment, error) {
	var header [2]byte
	control := make([]byte, unix.CmsgSpace(4*maxSegments)+unix.CmsgSpace(unix.SizeofUcred))
	n, controlLength, flags, _, err := c.ReadMsgUnix(header[:], control)
	if err == nil && n == 0 {
		err = io.EOF
	}
	if err != nil {
		return nil, fmt.Errorf("shm: receive: %w", err)
	}
	segments := parseRights(control[:controlLength])
	switch {
	case n != len(header) || header[0] != passVersion:
		err = fmt.Errorf("%w: message starts with % x, want version %d", ErrNotSegment, header[:n], passVersion)
	case flags&unix.MSG_CTRUNC != 0:
		err = errDescriptors()
	case len(segments) != int(header[1]):
		err = fmt.Errorf("%w: %d announced, %d sent", ErrNotSegment, header[1], len(segments))
	default:
		err = checkSeals(segments)
	}
	if err != nil {
		for _, s := range segments {
			s.Close()
		}
		return nil, err
	}
	return segments, nil
}

// parseRights skips control messages of other kinds, such as credentials.
func parseRights(control []byte) (segments []*Segment) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			segments = append(segments, &Segment{os.NewFile(uintptr(fd), "received segment")})
		}
	}
	return segments
}

func checkSeals(segments []*Segment) error {
	for i, s := range segments {
		seals, err := unix.FcntlInt(uintptr(s.Fd()), unix.F_GET_SEALS, 0)
		if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
			return fmt.Errorf("%w: descriptor %d of %d is not a memfd sealed against shrinking", ErrNotSegment, i+1, len(segments))
		}
	}
	return nil
}
