package holders

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// The page test has the kernel migrate the pages, which it does only where page
// tables account for every reference. MPOL_LOCAL names no node, so mbind finds
// every page misplaced, even on a machine of one node. Unlike UFFDIO_MOVE, this
// serves every kernel and every kind of page, and a reader in another process
// waits for a page instead of finding none.
const (
	policyLocal = 4
	strict      = 1 // fail with EIO if a page stays
	move        = 2 // pages that are mapped once; the others pass untested
	moveAll     = 4 // takes CAP_SYS_NICE
	maxNodes    = 1024
)

// A kernel that cannot migrate hugetlb pages, as arm64's at first, used to pass over them in silence.
var overlooksHugetlb = runtime.GOARCH != "amd64" && linuxBefore(5, 7)

// TryPageTest says why pages cannot be tested here, if they cannot. It holds a page, and expects to be caught.
func TryPageTest() error {
	page, err := unix.Mmap(-1, 0, int(pageSize), int(vma.ReadWrite), unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("mmap: %w", err)
	}
	defer func() { _ = unix.Munmap(page) }()
	_ = unix.Madvise(page, unix.MADV_DONTFORK)
	page[0] = 1
	start := uintptr(unsafe.Pointer(&page[0]))
	r := vma.Range{Start: start, End: start + pageSize}
	errno := unix.EIO
	for try := 0; try < 10 && errno == unix.EIO; try++ { // The kernel itself takes references for moments.
		errno = bindLocally(r, move|strict)
	}
	if errno != 0 {
		return fmt.Errorf("mbind: %w", errno)
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return fmt.Errorf("pipe: %w", err)
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	if _, err := unix.Vmsplice(pipe[1], []unix.Iovec{{Base: &page[0], Len: 1}}, 0); err != nil {
		return fmt.Errorf("vmsplice: %w", err)
	}
	if bindLocally(r, move|strict) != unix.EIO {
		return errors.New("mbind overlooks a held page")
	}
	return nil
}

//go:nosplit
//go:norace
func bindLocally(r vma.Range, flags uintptr) syscall.Errno {
	_, errno := call(unix.SYS_MBIND, r.Start, r.End-r.Start, policyLocal, 0, 0, flags)
	return errno
}

//go:nosplit
//go:norace
func (in *Inspector) testPages() verdict {
	const ofAddress = 2
	r, nodes := in.target, uintptr(unsafe.Pointer(&in.policy.nodes))
	if _, in.errno = call(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&in.policy.mode)), nodes, maxNodes+1, r.Start, ofAddress, 0); in.errno != 0 {
		return untestable
	}
	v, flags := indirect.migrate(in), uintptr(0)
	if v == held {
		// Older kernels, such as 6.1, take a transparent huge page that is mapped
		// page by page for held. This advice splits one, unless it really is.
		if _, errno := call(unix.SYS_MADVISE, r.Start, r.End-r.Start, unix.MADV_COLD, 0, 0, 0); errno == 0 {
			v = indirect.migrate(in)
		}
	}
	if v != free && in.policy.mode != 0 {
		flags = move // The pages stay in use, so they go back where the program wants them.
	}
	_, _ = call(unix.SYS_MBIND, r.Start, r.End-r.Start, uintptr(in.policy.mode), nodes, maxNodes+1, flags)
	return v
}

//go:nosplit
//go:norace
func (in *Inspector) migrate() verdict {
	if in.hugetlb && overlooksHugetlb {
		return in.judge(unix.EOPNOTSUPP)
	}
	if !in.shared {
		// A private page that a forked child maps too passes untested. Whoever means to
		// write to such a page gets a copy first, so it has no holder that matters.
		return in.judge(bindLocally(in.target, move|strict))
	}
	in.mapResident()
	if errno := bindLocally(in.target, moveAll|strict); errno != unix.EPERM {
		return in.judge(errno)
	}
	// Peers are not frozen, and map or unmap when they like: look before and after.
	v := in.judge(bindLocally(in.target, 0))
	if v == free {
		v = indirect.findPeers(in)
	}
	if v == free {
		v = in.judge(bindLocally(in.target, move|strict))
	}
	if v == free {
		v = indirect.findPeers(in)
	}
	return v
}

// mapResident brings the segment's pages into the page table, where the test
// looks for them: one may have left it while held. The kernel does the reading, and cannot crash.
//
//go:nosplit
//go:norace
func (in *Inspector) mapResident() {
	const noAction = 99 // rejected only after the mask has been read
	for at := in.target.Start; at < in.target.End; {
		count := min((in.target.End-at)/pageSize, uintptr(len(in.path)))
		_, errno := call(unix.SYS_MINCORE, at, count*pageSize, uintptr(unsafe.Pointer(&in.path)), 0, 0, 0)
		for _, flags := range in.path[:count] {
			if errno != 0 || flags&1 != 0 {
				_, _ = call(unix.SYS_RT_SIGPROCMASK, noAction, at, 0, 8, 0, 0)
			}
			at += pageSize
		}
	}
}

//go:nosplit
//go:norace
func (in *Inspector) judge(errno syscall.Errno) verdict {
	switch in.errno = errno; errno {
	case 0:
		return free
	case unix.EIO, unix.EBUSY, unix.EAGAIN:
		return held
	default:
		return untestable
	}
}

// findPeers looks for a page that is in another page table too.
//
//go:nosplit
//go:norace
func (in *Inspector) findPeers() verdict {
	const present, exclusive = 1 << 63, 1 << 56
	pagemap, errno := open("/proc/thread-self/pagemap\x00", unix.O_RDONLY)
	if errno != 0 {
		return indirect.findPeersSlowly(in)
	}
	v := free
	for page, end := in.target.Start/pageSize, in.target.End/pageSize; page < end && v == free; {
		size, errno := call(unix.SYS_PREAD64, pagemap, uintptr(unsafe.Pointer(&in.entries)), 8*min(end-page, uintptr(len(in.entries))), 8*page, 0, 0)
		if errno != 0 || size == 0 {
			v, in.errno, size = unreadable, max(errno, unix.EIO), 0
		}
		for _, entry := range in.entries[:size/8] {
			if entry&(present|exclusive) == present {
				v = mapped
			}
		}
		page += size / 8
	}
	closeFile(pagemap)
	return v
}

// findPeersSlowly serves a process that is not dumpable, and so may not read its
// page map. The test's policy has made the target a mapping of its own.
//
//go:nosplit
//go:norace
func (in *Inspector) findPeersSlowly() verdict {
	if in.errno = in.lines.open("/proc/thread-self/smaps\x00"); in.errno != 0 {
		return unreadable
	}
	v, inside := free, false
	for line := in.lines.next(); line != nil; line = in.lines.next() {
		if start, rest := hexadecimal(line); len(rest) > 0 && rest[0] == '-' {
			if start >= in.target.End {
				break
			}
			end, _ := hexadecimal(rest[1:])
			inside = end > in.target.Start
		} else if inside && hasPrefix(line, "Shared_") && valueOf(line) != 0 {
			v = mapped
		}
	}
	if in.errno = in.lines.close(); in.errno != 0 {
		return unreadable
	}
	return v
}
