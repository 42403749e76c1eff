package shm

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Open returns the segment behind a descriptor that other code has made, which must be
// a memfd sealed against shrinking. The segment has a descriptor of its own.
func Open(fd int) (*Segment, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if errors.Is(err, unix.EMFILE) {
		return nil, errDescriptors()
	}
	if err != nil {
		return nil, fmt.Errorf("shm: open descriptor %d: %w", fd, err)
	}
	s := &Segment{file: os.NewFile(uintptr(own), "opened segment")}
	if err := checkSeals([]*Segment{s}); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}
