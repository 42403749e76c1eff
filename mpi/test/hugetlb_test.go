package test

import (
	"testing"

	"github.com/shmrma/shmrma/internal/testing/hugepool"
)

// testHugetlb lets glibc stand in for Fujitsu's libmpg: all of malloc's memory, the host's own included, is in huge pages.
func (h host) testHugetlb(t *testing.T) {
	hugepool.Borrow(t, 256)
	h.run(t, cRun{"malloc", 2, "", "huge_malloc_is_adopted_and_stays_huge huge_info_key_overrides_what_malloc_has sharing"}, "env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=2")
}
