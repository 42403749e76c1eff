package doctor

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/hugetlb"
)

// reportHugePages says what becomes of a program whose malloc takes hugetlb pages.
func reportHugePages(out io.Writer, pools []hugetlb.Pool) {
	fmt.Fprintln(out, "\nHuge pages, which malloc takes under Fujitsu's libmpg or glibc.malloc.hugetlb=2")
	if kind := os.Getenv("XOS_MMM_L_HPAGE_TYPE"); kind != "" {
		fmt.Fprintf(out, "  libmpg\tXOS_MMM_L_HPAGE_TYPE=%s\n", kind)
	}
	found := false
	for _, pool := range pools {
		if !pool.InUse() {
			continue
		}
		found = true
		fmt.Fprintf(out, "  %d KiB\t%d of %d free, and up to %d on demand\n", pool.PageSize>>10, pool.Free, pool.Total, pool.Overcommit)
		fmt.Fprintf(out, "  \tadopted in whole pages; %s\n", afterRelease(pool.PageSize))
	}
	if found {
		fmt.Fprintln(out, "  allocate windows\tget them too if malloc does (SHMRMA_HUGE_PAGES), and small ones if the pool runs out")
	} else {
		fmt.Fprintln(out, "  none in the pool, so every window has small pages")
	}
}

func afterRelease(pageSize uintptr) string {
	if hugetlb.CanRemap(pageSize) {
		return "huge again when the window is freed"
	}
	faults, err := hugetlb.OpenFaults()
	if err != nil {
		return fmt.Sprintf("small once the window is freed, since this kernel cannot mremap them and refuses %v", err)
	}
	unix.Close(faults)
	return "huge again when the window is freed, by userfaultfd"
}
