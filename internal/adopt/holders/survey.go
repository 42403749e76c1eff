package holders

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// survey sets the verdict by what the process has open or mapped.
//
//go:nosplit
//go:norace
func (in *Inspector) survey() {
	in.verdict, in.holder = free, -1
	errno := indirect.surveyDescriptors(in)
	if errno == 0 && in.verdict < opaque {
		// A mapping keeps a device or a ring alive after its descriptor is closed.
		errno = indirect.surveyMappings(in)
	}
	if errno != 0 {
		in.verdict, in.errno = unreadable, errno
	}
	in.wasClear = in.verdict == free || in.verdict == suspected && in.testable
}

// found records a possible holder, if it is the worst so far. One with a name says more than one without.
//
//go:nosplit
//go:norace
func (in *Inspector) found(kind int, name []byte) {
	v := suspected
	if kind < 0 || in.kinds[kind].risk == holdsNothing {
		return
	} else if in.kinds[kind].risk == holdsUnseen {
		v = opaque
	}
	if v > in.verdict || v == in.verdict && in.name.length == 0 {
		in.verdict, in.holder, in.name.length = v, kind, min(len(name), len(in.name.text))
		for i := range in.name.length {
			in.name.text[i] = name[i]
		}
	}
}

// surveyStatus looks for pinned memory, and returns the size of the descriptor table.
//
//go:nosplit
//go:norace
func (in *Inspector) surveyStatus() (slots uintptr, errno syscall.Errno) {
	if errno = in.lines.open("/proc/thread-self/status\x00"); errno != 0 {
		return 0, errno
	}
	for line := in.lines.next(); line != nil && !hasPrefix(line, "Threads:"); line = in.lines.next() {
		if hasPrefix(line, "FDSize:") {
			slots = valueOf(line)
		} else if hasPrefix(line, "VmPin:") && valueOf(line) != 0 {
			in.found(len(in.kinds)-pinnedMemory, nil)
		}
	}
	if errno = in.lines.close(); errno == 0 && slots == 0 {
		errno = unix.ENODATA
	}
	return slots, errno
}

// surveyDescriptors tries every number, which is several times faster than listing /proc/self/fd.
//
//go:nosplit
//go:norace
func (in *Inspector) surveyDescriptors() syscall.Errno {
	slots, errno := indirect.surveyStatus(in)
	if errno != 0 {
		return errno
	}
	links, errno := open("/proc/thread-self/fd\x00", unix.O_PATH)
	if errno != 0 {
		return errno
	}
	// Since Linux 6.2 the folder's size is the number of descriptors, its own included. Before, it is zero.
	_, count, _ := in.stat(links)
	for fd, seen := uintptr(0), uint64(1); fd < slots && seen != count && errno == 0 && in.verdict < opaque; fd++ {
		// One call settles a socket, of which there may be thousands, and a number that is not in use.
		in.domainSize = uint32(unsafe.Sizeof(in.domain))
		_, answer := call(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_DOMAIN, uintptr(unsafe.Pointer(&in.domain)), uintptr(unsafe.Pointer(&in.domainSize)), 0)
		if answer == unix.EBADF {
			continue
		}
		if answer == 0 || answer == unix.ENOTSOCK {
			seen++
		}
		if answer != 0 {
			errno = indirect.surveyFile(in, links, fd)
		} else if in.domain == unix.AF_RDS || in.domain == unix.AF_XDP {
			in.found(len(in.kinds)-pinningSocket, nil)
		}
	}
	closeFile(links)
	return errno
}

//go:nosplit
//go:norace
func (in *Inspector) surveyFile(links, fd uintptr) syscall.Errno {
	format, size, major := in.stat(fd)
	if format == unix.S_IFIFO || format == unix.S_IFDIR {
		return 0
	}
	if flags, errno := call(unix.SYS_FCNTL, fd, unix.F_GETFL, 0, 0, 0, 0); errno == 0 && flags&unix.O_DIRECT != 0 {
		in.found(len(in.kinds)-directFile, nil)
	}
	if format == unix.S_IFBLK || format == unix.S_IFREG && size > 0 { // A driver's file in /proc is empty.
		return 0
	}
	at := len(in.number) - 1
	for rest := fd; rest > 0 || at == len(in.number)-1; rest /= 10 {
		at--
		in.number[at] = '0' + byte(rest%10)
	}
	length, errno := call(unix.SYS_READLINKAT, links, uintptr(unsafe.Pointer(&in.number[at])), uintptr(unsafe.Pointer(&in.path)), uintptr(len(in.path)), 0, 0)
	if errno == unix.ENOENT || errno == unix.ENAMETOOLONG { // closed meanwhile, or no device's name
		return 0
	} else if errno != 0 {
		return errno
	}
	name := trimDeleted(in.path[:length])
	kind := in.kindOf(name)
	if kind < 0 && format == unix.S_IFCHR && !isPlainDevice(major) {
		kind = len(in.kinds) - strayDevice
	}
	if kind >= 0 && in.kinds[kind].risk == watchesPages {
		return indirect.askUserfaultfd(in, fd)
	}
	in.found(kind, name)
	return 0
}

// stat does not ask a file's server, which may be down, or a frozen thread.
// It returns zeros if it cannot tell.
//
//go:nosplit
//go:norace
func (in *Inspector) stat(fd uintptr) (format uint32, size uint64, major uint32) {
	noPath := uintptr(unsafe.Pointer(&in.number[len(in.number)-1]))
	_, errno := call(unix.SYS_STATX, fd, noPath, unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, uintptr(unsafe.Pointer(&in.info)), 0)
	if errno != 0 {
		return 0, 0, 0
	}
	return uint32(in.info.Mode) & unix.S_IFMT, in.info.Size, in.info.Rdev_major
}

// askUserfaultfd has it fill each page from an address that cannot be read. That
// changes nothing, and fails with ENOENT only where the page is not registered.
//
//go:nosplit
//go:norace
func (in *Inspector) askUserfaultfd(fd uintptr) syscall.Errno {
	const uffdioCopy = 0xc028aa03
	nothing, errno := call(unix.SYS_MMAP, 0, pageSize, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, ^uintptr(0), 0)
	if errno != 0 {
		return errno
	}
	in.fill.to, in.fill.from, in.fill.size = nothing, nothing, pageSize
	// Before its handshake, it rejects every request and has nothing registered.
	if _, errno = call(unix.SYS_IOCTL, fd, uffdioCopy, uintptr(unsafe.Pointer(&in.fill)), 0, 0, 0); errno != unix.EINVAL {
		for in.fill.to = in.target.Start; in.fill.to < in.target.End && in.verdict != watched; in.fill.to += pageSize {
			switch _, errno = call(unix.SYS_IOCTL, fd, uffdioCopy, uintptr(unsafe.Pointer(&in.fill)), 0, 0, 0); errno {
			case unix.ENOENT, unix.ESRCH, unix.EBADF, unix.ENOTTY: // or it is a dead child's, or was closed meanwhile
			case unix.EAGAIN:
				in.verdict = changing
				in.fill.to = in.target.End
			default:
				in.verdict = watched
			}
		}
	}
	_, _ = call(unix.SYS_MUNMAP, nothing, pageSize, 0, 0, 0, 0)
	return 0
}

//go:nosplit
//go:norace
func (in *Inspector) surveyMappings() syscall.Errno {
	if errno := in.lines.open("/proc/thread-self/maps\x00"); errno != 0 {
		return errno
	}
	for at := uintptr(0); !in.noQuery; at = in.query.End {
		length, errno := in.query.FindShared(int(in.lines.fd), at, in.path[:])
		if errno == unix.ENOENT {
			return in.lines.close()
		}
		if in.noQuery = errno != 0; errno == 0 {
			in.foundMapping(in.path[:length])
		}
	}
	for line := in.lines.next(); line != nil; line = in.lines.next() {
		if access := skipFields(line, 1); len(access) > 3 && access[3] == 's' {
			in.foundMapping(skipFields(line, 5))
		}
	}
	return in.lines.close()
}

//go:nosplit
//go:norace
func (in *Inspector) foundMapping(name []byte) {
	if !hasPrefix(name, "/memfd:") { // There may be thousands of our own.
		name = trimDeleted(name)
		in.found(in.kindOf(name), name)
	}
}
