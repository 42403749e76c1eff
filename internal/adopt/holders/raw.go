package holders

// This file stands in for os, bufio and strings, which cannot run during a freeze.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// The linker allows a chain of nosplit calls some 800 bytes, and an indirect call starts a new chain.
var indirect struct {
	surveyStatus                                   func(*Inspector) (uintptr, syscall.Errno)
	surveyDescriptors, surveyMappings              func(*Inspector) syscall.Errno
	surveyFile                                     func(in *Inspector, links, fd uintptr) syscall.Errno
	askUserfaultfd                                 func(in *Inspector, fd uintptr) syscall.Errno
	testPages, migrate, findPeers, findPeersSlowly func(*Inspector) verdict
}

func init() {
	indirect.surveyStatus = (*Inspector).surveyStatus
	indirect.surveyDescriptors, indirect.surveyMappings = (*Inspector).surveyDescriptors, (*Inspector).surveyMappings
	indirect.surveyFile, indirect.askUserfaultfd = (*Inspector).surveyFile, (*Inspector).askUserfaultfd
	indirect.testPages, indirect.migrate = (*Inspector).testPages, (*Inspector).migrate
	indirect.findPeers, indirect.findPeersSlowly = (*Inspector).findPeers, (*Inspector).findPeersSlowly
}

// scratch is what system calls write to.
type scratch struct {
	lines      lineReader
	query      vma.Query
	info       unix.Statx_t
	path       [unix.PathMax]byte
	number     [12]byte // ends in a zero
	entries    [512]uint64
	domain     int32
	domainSize uint32
	fill       struct{ to, from, size, _, _ uintptr }
	policy     struct {
		mode  int32
		nodes [maxNodes / 64]uint64
	}
}

//go:nosplit
//go:norace
func call(trap, a, b, c, d, e, f uintptr) (uintptr, syscall.Errno) {
	result, _, errno := syscall.RawSyscall6(trap, a, b, c, d, e, f)
	return result, errno
}

// open takes an absolute path that ends in a zero, and is not on a stack.
//
//go:nosplit
//go:norace
func open(path string, flags uintptr) (uintptr, syscall.Errno) {
	return call(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(unsafe.StringData(path))), flags|unix.O_CLOEXEC, 0, 0, 0)
}

//go:nosplit
//go:norace
func closeFile(fd uintptr) { _, _ = call(unix.SYS_CLOSE, fd, 0, 0, 0, 0, 0) }

// A lineReader reads a file of /proc. It splits a line that is longer than its buffer.
type lineReader struct {
	fd         uintptr
	errno      syscall.Errno
	start, end int
	text       [8192]byte
}

//go:nosplit
//go:norace
func (r *lineReader) open(path string) syscall.Errno {
	r.start, r.end = 0, 0
	r.fd, r.errno = open(path, unix.O_RDONLY)
	return r.errno
}

// next returns nil at the end, or after an error.
//
//go:nosplit
//go:norace
func (r *lineReader) next() []byte {
	for at := r.start; ; at++ {
		if at == r.end {
			for at = 0; r.start+at < r.end; at++ {
				r.text[at] = r.text[r.start+at]
			}
			if r.start, r.end = 0, 0; at == len(r.text) {
				return r.text[:]
			}
			var size uintptr
			if size, r.errno = call(unix.SYS_READ, r.fd, uintptr(unsafe.Pointer(&r.text[at])), uintptr(len(r.text)-at), 0, 0, 0); r.errno != 0 || size == 0 {
				return nil
			}
			r.end = at + int(size)
		}
		if r.text[at] == '\n' {
			line := r.text[r.start:at]
			r.start = at + 1
			return line
		}
	}
}

// close returns the error that ended the reading, if any.
//
//go:nosplit
//go:norace
func (r *lineReader) close() syscall.Errno {
	closeFile(r.fd)
	return r.errno
}

//go:nosplit
//go:norace
func hasPrefix(text []byte, prefix string) bool {
	if len(text) < len(prefix) {
		return false
	}
	for i := range len(prefix) {
		if text[i] != prefix[i] {
			return false
		}
	}
	return true
}

//go:nosplit
//go:norace
func trimDeleted(name []byte) []byte {
	const suffix = " (deleted)"
	if at := len(name) - len(suffix); at >= 0 && hasPrefix(name[at:], suffix) {
		return name[:at]
	}
	return name
}

//go:nosplit
//go:norace
func skipFields(line []byte, count int) []byte {
	for at := 1; at < len(line); at++ {
		if line[at-1] == ' ' && line[at] != ' ' {
			if count--; count == 0 {
				return line[at:]
			}
		}
	}
	return nil
}

// valueOf reads the value of a line such as "VmPin:  4 kB".
//
//go:nosplit
//go:norace
func valueOf(line []byte) (n uintptr) {
	for _, c := range line {
		if '0' <= c && c <= '9' {
			n = n*10 + uintptr(c-'0')
		}
	}
	return n
}

//go:nosplit
//go:norace
func hexadecimal(text []byte) (n uintptr, rest []byte) {
	for i, c := range text {
		switch {
		case '0' <= c && c <= '9':
			n = n<<4 | uintptr(c-'0')
		case 'a' <= c && c <= 'f':
			n = n<<4 | uintptr(c-'a'+10)
		default:
			return n, text[i:]
		}
	}
	return n, nil
}
