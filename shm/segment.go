// Package shm shares memory between the processes of one Linux machine.
//
// A [Segment] is a memfd. It has no name in any file system, so it cannot leak
// or collide and the size of /dev/shm does not limit it. It is sealed against
// shrinking, so no holder can pull pages from under another's mapping. [Send]
// and [Receive] pass segments over a Unix socket, which works across PID and
// user namespaces. [Wait] and [Wake] let processes sleep on a shared word.
package shm

import (
	"errors"
	"fmt"
	"math/bits"
	"os"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

var (
	// ErrRange reports a negative, empty or misaligned size or offset.
	ErrRange = errors.New("shm: bad range")
	// ErrLimit reports that a resource limit is in the way. The message names it.
	ErrLimit = errors.New("shm: resource limit reached")
	// ErrNotSegment reports that a peer sent something other than sealed segments.
	ErrNotSegment = errors.New("shm: not a segment")
)

// A Segment is shareable memory. It starts as zeros, and only pages that have
// been touched take up space. Its methods are safe for concurrent use.
type Segment struct {
	file *os.File
}

// Create makes a segment of size bytes. The name only labels it in /proc.
func Create(name string, size int64) (*Segment, error) { return create(name, size, 0) }

// CreateHuge is Create with hugetlb pages of pageSize bytes, of which sizes and
// offsets must be multiples. [Segment.Map] reserves them from the kernel's pool.
func CreateHuge(name string, size int64, pageSize int) (*Segment, error) {
	if pageSize <= os.Getpagesize() || bits.OnesCount(uint(pageSize)) != 1 || size%int64(pageSize) != 0 {
		return nil, fmt.Errorf("%w: %d bytes in huge pages of %d", ErrRange, size, pageSize)
	}
	return create(name, size, unix.MFD_HUGETLB|bits.TrailingZeros(uint(pageSize))<<unix.MFD_HUGE_SHIFT)
}

func create(name string, size int64, flags int) (*Segment, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING|flags)
	if errors.Is(err, unix.EMFILE) {
		return nil, errDescriptors()
	}
	if err != nil {
		return nil, fmt.Errorf("shm: create %q: %w", name, err)
	}
	s := &Segment{os.NewFile(uintptr(fd), name)}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL); err != nil {
		s.Close()
		return nil, fmt.Errorf("shm: seal %q: %w", name, err)
	}
	if err := s.Grow(size); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Size returns the segment's present length, which any holder may increase.
func (s *Segment) Size() (int64, error) {
	info, err := s.file.Stat()
	if err != nil {
		return 0, fmt.Errorf("shm: %w", err)
	}
	return info.Size(), nil
}

// Grow makes the segment at least size bytes long.
func (s *Segment) Grow(size int64) error {
	if size < 0 {
		return fmt.Errorf("%w: size %d is negative", ErrRange, size)
	}
	// Past the limit, the kernel raises SIGXFSZ, which kills a C program.
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &limit); err == nil && uint64(size) > limit.Cur {
		return fmt.Errorf("%w: a segment of %d bytes exceeds RLIMIT_FSIZE of %d (ulimit -f)", ErrLimit, size, limit.Cur)
	}
	err := s.file.Truncate(size)
	if err == nil {
		return nil
	}
	// The seal refuses when the segment is longer already.
	if present, _ := s.Size(); errors.Is(err, unix.EPERM) && present >= size {
		return nil
	}
	return fmt.Errorf("shm: grow to %d bytes: %w", size, err)
}

// Map maps length bytes from offset, a multiple of the page size, for reading
// and writing. The mapping outlives [Segment.Close]. It may reach past the end,
// but those pages must not be touched until the segment has grown to hold them.
func (s *Segment) Map(offset int64, length int) ([]byte, error) {
	if page := int64(os.Getpagesize()); offset < 0 || offset%page != 0 || length <= 0 {
		return nil, fmt.Errorf("%w: cannot map %d bytes at offset %d with %d-byte pages", ErrRange, length, offset, page)
	}
	mem, err := mmap.MapRegion(s.file, length, mmap.RDWR, 0, offset)
	if errors.Is(err, unix.ENOMEM) {
		return nil, fmt.Errorf("%w: map %d bytes (ulimit -v, vm.max_map_count): %w", ErrLimit, length, err)
	}
	if err != nil {
		return nil, fmt.Errorf("shm: map %d bytes at offset %d: %w", length, offset, err)
	}
	return mem, nil
}

// Unmap removes a mapping. It takes the very slice that [Segment.Map] returned.
func Unmap(mem []byte) error {
	mapping := mmap.MMap(mem)
	if err := mapping.Unmap(); err != nil {
		return fmt.Errorf("shm: unmap %d bytes: %w", len(mem), err)
	}
	return nil
}

// Discard zeroes a range in every mapping, and frees its whole pages.
func (s *Segment) Discard(offset, length int64) error {
	if offset < 0 || length < 0 {
		return fmt.Errorf("%w: cannot discard %d bytes at offset %d", ErrRange, length, offset)
	}
	for length > 0 {
		err := unix.Fallocate(s.Fd(), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
		if err == nil {
			break
		}
		if !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("shm: discard %d bytes at offset %d: %w", length, offset, err)
		}
	}
	return nil
}

// Fd returns the descriptor, which is valid while the segment is open and reachable.
func (s *Segment) Fd() int { return int(s.file.Fd()) }

// Close gives up the descriptor. The memory goes with its last descriptor and mapping.
func (s *Segment) Close() error { return s.file.Close() }

func errDescriptors() error {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // Only for the message.
	return fmt.Errorf("%w: RLIMIT_NOFILE is %d (ulimit -n): %w", ErrLimit, limit.Cur, unix.EMFILE)
}
