package test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/testing/hugepool"
)

func (h host) testAllocMem(t *testing.T) {
	const mappedOnly = "SHMRMA_ADOPT=never SHMRMA_ROUTES=shm" // so only memory that is shared already can be reached
	h.run(t, cRun{"all", 2, mappedOnly, "--threads alloc_mem"})
	if h.component {
		h.run(t, cRun{"preloaded", 3, mappedOnly, "alloc_mem_is alloc_mem_like alloc_mem_refuses"}, "--preload")
	}
	h.run(t, cRun{"before_any_window", 2, "", "the_pool_holds_only_touched_pages alloc_mem_is_private_to_a_child"})
	h.run(t, cRun{"closed_descriptor", 2, "", "a_file_in_place_of_the_pool_is_left_alone"})
	h.run(t, cRun{"off", 2, "SHMRMA_HOST_ALLOC_MEM=yes", "the_host_gives_all_memory"})
	t.Run("ulimit_v", func(t *testing.T) {
		output := succeed(t, nil, h.launch(1, h.cases(t), "the_address_space_is_nearly_full")...)
		wantIn(t, output, "PASS the_address_space", "no room to copy")
	})
	t.Run("hugetlb", func(t *testing.T) {
		if size := hugepool.Borrow(t, 256).PageSize; size != 2<<20 {
			t.Skipf("the test's blocks are made for pages of 2 MiB, not %d bytes", size)
		}
		h.run(t, cRun{"like_malloc", 2, mappedOnly + " GLIBC_TUNABLES=glibc.malloc.hugetlb=2097152", "the_pool_has_hugetlb_pages"})
	})
	t.Run("transparent_huge_pages", func(t *testing.T) {
		if err := collapsesSharedMemory(); err != nil {
			t.Skipf("this kernel makes no transparent huge pages of shared memory: %v", err)
		}
		h.run(t, cRun{"like_malloc", 2, mappedOnly + " GLIBC_TUNABLES=glibc.malloc.hugetlb=1", "the_pool_gets_transparent_huge_pages"})
	})
}

func collapsesSharedMemory() error {
	for file, unfit := range map[string]string{"enabled": "[never]", "shmem_enabled": "[deny]"} {
		text, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/" + file)
		if err != nil || strings.Contains(string(text), unfit) {
			return cmp.Or(err, fmt.Errorf("%s is %s", file, unfit))
		}
	}
	if off, err := unix.PrctlRetInt(unix.PR_GET_THP_DISABLE, 0, 0, 0, 0); off != 0 || os.Getpagesize() != 4096 {
		return cmp.Or(err, errors.New("they are disabled for this process, or larger than the test's block"))
	}
	if _, _, errno := unix.Syscall(unix.SYS_MADVISE, 0, 0, unix.MADV_COLLAPSE); errno != 0 {
		return os.NewSyscallError("MADV_COLLAPSE", errno)
	}
	return nil
}
