// Package hugetlb is the kernel's interface to hugetlb pages: what its pools offer, what it
// can do with such pages, and how to take them without the risk of SIGBUS.
package hugetlb

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/procself"
)

// ErrEmpty reports that the pool, or the job's share of it, has too few free pages.
var ErrEmpty = errors.New("no free hugetlb page (vm.nr_hugepages, vm.nr_overcommit_hugepages, cgroup?)")

// A Pool is the machine's pages of one size.
type Pool struct {
	PageSize    uintptr
	Total, Free int // Free leaves out reserved pages
	Overcommit  int // how many more the kernel may make on demand
}

// InUse tells whether the administrator has provided any pages.
func (p Pool) InUse() bool { return p.Total > 0 || p.Overcommit > 0 }

// Pools returns every pool, the one with the smallest pages first.
func Pools() (pools []Pool) {
	const prefix = "/sys/kernel/mm/hugepages/hugepages-"
	folders, _ := filepath.Glob(prefix + "*kB") // The pattern is valid.
	for _, folder := range folders {
		count := func(name string) int {
			text, _ := os.ReadFile(filepath.Join(folder, name)) // Unreadable counts as none.
			n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
			return n
		}
		if kiB, err := strconv.Atoi(strings.TrimSuffix(folder[len(prefix):], "kB")); err == nil {
			free := count("free_hugepages") - count("resv_hugepages")
			pools = append(pools, Pool{uintptr(kiB) << 10, count("nr_hugepages"), free, count("nr_overcommit_hugepages")})
		}
	}
	slices.SortFunc(pools, func(a, b Pool) int { return int(a.PageSize) - int(b.PageSize) })
	return pools
}

// MapFlags are the flags of mmap for anonymous private pages of the given size.
func MapFlags(pageSize uintptr) int {
	return unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_HUGETLB | bits.TrailingZeros(uint(pageSize))<<unix.MAP_HUGE_SHIFT
}

// Touch has the kernel read from each page, which allocates it. Where the
// program's own access would raise SIGBUS, it returns ErrEmpty.
func Touch(address, size, pageSize uintptr) error {
	const noAction = 99 // rejected only after the mask has been read
	for at := address; at < address+size; at += pageSize {
		if _, _, errno := unix.Syscall6(unix.SYS_RT_SIGPROCMASK, noAction, at, 0, 8, 0, 0); errno == unix.EFAULT {
			return ErrEmpty
		}
	}
	return nil
}

// CanRemap tries whether mremap moves hugetlb memory, as it does from Linux 5.16.
// Older kernels fail only after they have unmapped the destination. It needs no free page.
func CanRemap(pageSize uintptr) bool {
	from, err := unix.MmapPtr(-1, 0, nil, 2*pageSize, unix.PROT_NONE, MapFlags(pageSize)|unix.MAP_NORESERVE)
	if err != nil {
		return false
	}
	// After a failure the destination may be another thread's already, so it is left alone.
	to, source := from, unsafe.Add(from, pageSize)
	if _, err := unix.MremapPtr(source, pageSize, to, pageSize, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED); err != nil {
		_ = unix.MunmapPtr(source, pageSize)
		return false
	}
	_ = unix.MunmapPtr(to, pageSize)
	return true
}

// OpenFaults returns a userfaultfd that makes even the kernel wait for missing
// hugetlb pages, as when it reads them for another process.
func OpenFaults() (fd int, err error) {
	const ioctlAPI, version, missingHugetlb = 0xc018aa3f, 0xaa, 1 << 4
	opened, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC|unix.O_NONBLOCK, 0, 0)
	if errno == 0 {
		api := [3]uint64{version, missingHugetlb}
		if _, _, errno = unix.Syscall(unix.SYS_IOCTL, opened, ioctlAPI, uintptr(unsafe.Pointer(&api))); errno == 0 {
			return int(opened), nil
		}
		unix.Close(int(opened))
	}
	return -1, fmt.Errorf("userfaultfd (vm.unprivileged_userfaultfd, seccomp?): %w", errno)
}

// OfMalloc returns the page size of this process's anonymous hugetlb memory, which
// is what libmpg and glibc.malloc.hugetlb=2 give malloc, or zero if it has none.
func OfMalloc() (size uintptr) {
	const name = "/anon_hugepage"
	if maps, _ := procself.Read("maps"); !strings.Contains(string(maps), name) {
		return 0
	}
	_ = procself.EachMapping(func(line string, pageSize uintptr) bool { // What cannot be read counts as none.
		if strings.Contains(line, " rw-p ") && strings.Contains(line, name) {
			size = pageSize
		}
		return size == 0
	})
	return size
}
