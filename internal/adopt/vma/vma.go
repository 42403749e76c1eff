// Package vma tells what is mapped where in this process.
package vma

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Range is the addresses from Start up to End.
type Range struct{ Start, End uintptr }

// Size returns the length in bytes.
func (r Range) Size() uintptr { return r.End - r.Start }

// Pointer returns the start of memory that Go's collector does not have to know of.
func (r Range) Pointer() unsafe.Pointer { return unsafe.Add(nil, r.Start) }

// Bytes returns the range as a slice.
func (r Range) Bytes() []byte { return unsafe.Slice((*byte)(r.Pointer()), r.Size()) }

// Clip returns the part of r that lies in bounds, which may be empty.
func (r Range) Clip(bounds Range) Range {
	start := max(r.Start, bounds.Start)
	return Range{start, max(start, min(r.End, bounds.End))}
}

func (r Range) String() string { return fmt.Sprintf("%#x-%#x", r.Start, r.End) }

// Access is a mapping's PROT_ bits, and Shared.
type Access uint8

// The values are those of both mmap and PROCMAP_QUERY.
const (
	ReadWrite Access = unix.PROT_READ | unix.PROT_WRITE
	Shared    Access = 8
)

// Protection returns the PROT_ bits alone.
//
//go:nosplit
//go:norace
func (a Access) Protection() int { return int(a &^ Shared) }

// A Mapping is a line of /proc/self/maps, or part of one.
type Mapping struct {
	Range
	Access        Access
	Offset        uint64 // of Start in the file
	Device, Inode uint64 // zero for anonymous memory
	Name          string
}

// Part returns the piece of m that lies in r.
func (m Mapping) Part(r Range) Mapping {
	r = m.Clip(r)
	m.Offset += uint64(r.Start - m.Start)
	m.Range = r
	return m
}

// A Query is the argument of the PROCMAP_QUERY request of Linux 6.11, which
// finds a mapping in logarithmic time.
type Query struct {
	size, flags, address  uint64
	Start, End            uintptr
	Access                uint64
	_                     uint64 // page size
	offset, Inode         uint64
	major, minor          uint32
	nameSize, buildIDSize uint32
	name, buildID         uintptr
}

// Find asks for the first mapping that ends above address. It is safe during a freeze.
//
//go:nosplit
//go:norace
func (q *Query) Find(maps int, address uintptr) syscall.Errno {
	const procmapQuery, coveringOrNext = 0xc0686611, 0x10
	q.size, q.flags, q.address = uint64(unsafe.Sizeof(*q)), coveringOrNext, uint64(address)
	_, _, errno := syscall.RawSyscall6(unix.SYS_IOCTL, uintptr(maps), procmapQuery, uintptr(unsafe.Pointer(q)), 0, 0, 0)
	return errno
}

// Maps is an open /proc/self/maps. It is not safe for concurrent use.
type Maps struct {
	file  *os.File
	query Query
	name  [unix.PathMax]byte
}

// Open opens the list of this process's mappings.
func Open() (*Maps, error) {
	m, err := open("/proc/self/maps")
	if err != nil {
		return nil, err
	}
	if n, _ := m.file.ReadAt(m.name[:1], 0); n > 0 {
		return m, nil
	}
	// A C program's main thread has ended. Another thread's list lasts only as long as
	// that thread, so take one of Go's own, on which a new goroutine runs.
	_ = m.file.Close()
	var opened sync.WaitGroup
	opened.Go(func() { m, err = open("/proc/thread-self/maps") })
	opened.Wait()
	return m, err
}

func open(path string) (*Maps, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return &Maps{file: os.NewFile(uintptr(fd), path)}, nil
}

// Fd returns the descriptor, for [Query.Find].
func (m *Maps) Fd() int { return int(m.file.Fd()) }

// In returns the mappings in r, ascending and cut to it.
func (m *Maps) In(r Range) (found []Mapping, err error) {
	var pinner runtime.Pinner
	pinner.Pin(m)
	defer pinner.Unpin()
	for q, at := &m.query, r.Start; at < r.End; at = q.End {
		q.name, q.nameSize = uintptr(unsafe.Pointer(&m.name)), uint32(len(m.name))
		errno := q.Find(m.Fd(), at)
		if errno == unix.ENOENT || errno == 0 && q.Start >= r.End {
			break
		}
		if errno != 0 {
			return m.parse(r)
		}
		found = append(found, Mapping{
			Range{q.Start, q.End}, Access(q.Access), q.offset, unix.Mkdev(q.major, q.minor), q.Inode,
			string(m.name[:max(q.nameSize, 1)-1]),
		}.Part(r))
	}
	return found, nil
}

// parse serves older kernels from the text, which they generate as far as it is read.
func (m *Maps) parse(r Range) (found []Mapping, err error) {
	lines := bufio.NewScanner(io.NewSectionReader(m.file, 0, math.MaxInt64))
	for r.Size() > 0 && lines.Scan() {
		var mapping Mapping
		line := fields{rest: lines.Text()}
		mapping.Start, mapping.End = uintptr(line.number("-", 16)), uintptr(line.number(" ", 16))
		if mapping.Start >= r.End {
			break
		}
		if line.err == nil && mapping.End <= r.Start {
			continue
		}
		for i, c := range line.next(" ") {
			if c != '-' && c != 'p' {
				mapping.Access |= 1 << i
			}
		}
		mapping.Offset = line.number(" ", 16)
		mapping.Device = unix.Mkdev(uint32(line.number(":", 16)), uint32(line.number(" ", 16)))
		mapping.Inode = line.number(" ", 10)
		mapping.Name = strings.TrimLeft(line.rest, " ")
		if line.err != nil {
			return nil, fmt.Errorf("/proc/self/maps: line %q: %w", lines.Text(), line.err)
		}
		// A mapping that grows between two reads is listed again.
		found = append(found, mapping.Part(r))
		r.Start = min(mapping.End, r.End)
	}
	return found, lines.Err()
}

type fields struct {
	rest string
	err  error
}

func (f *fields) next(separator string) (field string) {
	field, f.rest, _ = strings.Cut(f.rest, separator)
	return field
}

func (f *fields) number(separator string, base int) uint64 {
	n, err := strconv.ParseUint(f.next(separator), base, 64)
	if err != nil {
		f.err = err
	}
	return n
}
