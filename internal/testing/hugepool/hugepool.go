// Package hugepool lends a test the machine's pool of hugetlb pages.
//
// The pool is the whole machine's, so tests resize it only where they are told
// that they may: in CI, in a guest, and under TEST_HUGE_POOL=1. They take turns, and restore it.
package hugepool

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/hugetlb"
	"github.com/shmrma/shmrma/internal/procself"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// Permission is the variable that lets tests resize the pool.
const Permission = "TEST_HUGE_POOL=1"

// borrowed tells the test's child processes the size of the pages that their parent holds.
const borrowed = "TEST_HUGE_POOL_PAGE"

// A Pool is the machine's pool of one page size, which had no pages before.
type Pool struct{ PageSize int }

// Borrow fills a pool with so many pages, of 1 to 32 MiB, until the test ends.
func Borrow(t *testing.T, pages int) Pool {
	t.Helper()
	if size, err := strconv.Atoi(os.Getenv(borrowed)); err == nil {
		return Pool{size}
	}
	if os.Getenv("CI") != "true" && os.Getenv("TEST_HUGE_POOL") != "1" {
		need.Hardware(t, "resizes the machine's pool of hugetlb pages; as root, set "+Permission)
	}
	var p Pool
	for _, pool := range hugetlb.Pools() {
		if p.PageSize == 0 && pool.PageSize >= 1<<20 && pool.PageSize <= 32<<20 {
			p.PageSize = int(pool.PageSize)
		}
	}
	turn, err := os.OpenFile(p.file(), os.O_RDWR, 0)
	if err != nil {
		need.Hardware(t, "cannot resize a pool of hugetlb pages: "+err.Error())
	}
	t.Cleanup(func() { turn.Close() })
	child.Must(t, unix.Flock(int(turn.Fd()), unix.LOCK_EX))
	if p.state().Overcommit > 0 || p.state().Total > 0 {
		need.Hardware(t, "the machine's pool of hugetlb pages is in use")
	}
	t.Cleanup(func() { p.Resize(t, 0) })
	if p.Resize(t, pages); p.Free() != pages {
		need.Hardware(t, fmt.Sprintf("the kernel found only %d of %d hugetlb pages", p.Free(), pages))
	}
	t.Setenv(borrowed, strconv.Itoa(p.PageSize))
	return p
}

func (p Pool) file() string {
	return fmt.Sprintf("/sys/kernel/mm/hugepages/hugepages-%dkB/nr_hugepages", p.PageSize>>10)
}

func (p Pool) state() hugetlb.Pool {
	for _, pool := range hugetlb.Pools() {
		if int(pool.PageSize) == p.PageSize {
			return pool
		}
	}
	return hugetlb.Pool{}
}

// Free counts the pages that are neither used nor reserved.
func (p Pool) Free() int { return p.state().Free }

// Resize sets the pool's size. Pages in use beyond it vanish when they are freed.
func (p Pool) Resize(t testing.TB, pages int) {
	t.Helper()
	child.Must(t, os.WriteFile(p.file(), []byte(strconv.Itoa(pages)), 0))
}

// Map returns anonymous private pages, as a malloc of huge pages has, until the test ends.
func (p Pool) Map(t testing.TB, pages int) []byte {
	t.Helper()
	size := uintptr(pages * p.PageSize)
	start, err := unix.MmapPtr(-1, 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, hugetlb.MapFlags(uintptr(p.PageSize)))
	child.Must(t, err)
	t.Cleanup(func() { child.Must(t, unix.MunmapPtr(start, size)) })
	return unsafe.Slice((*byte)(start), size)
}

// Leave takes all free pages but so many, until the test ends.
func (p Pool) Leave(t testing.TB, spare int) {
	t.Helper()
	if extra := p.Free() - spare; extra > 0 {
		p.Map(t, extra)
	}
}

// PageSizes returns the page size of each mapping under b.
func PageSizes(t testing.TB, b []byte) (sizes []int) {
	t.Helper()
	from := uintptr(unsafe.Pointer(&b[0]))
	child.Must(t, procself.EachMapping(func(line string, pageSize uintptr) bool {
		var start, end uintptr
		_, err := fmt.Sscanf(line, "%x-%x", &start, &end)
		child.Must(t, err)
		if start < from+uintptr(len(b)) && from < end {
			sizes = append(sizes, int(pageSize))
		}
		return end < from+uintptr(len(b))
	}))
	return sizes
}

// WantHuge fails the test unless all of b is in the pool's pages.
func (p Pool) WantHuge(t testing.TB, b []byte) {
	t.Helper()
	sizes := PageSizes(t, b)
	if len(sizes) == 0 || slices.Min(sizes) != p.PageSize {
		t.Fatalf("the mappings at %p have pages of %v bytes, want %d", b, sizes, p.PageSize)
	}
}
