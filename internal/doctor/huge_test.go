package doctor

import (
	"regexp"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/hugetlb"
)

func TestDoctorOnHugePages(t *testing.T) {
	t.Setenv("XOS_MMM_L_HPAGE_TYPE", "hugetlbfs")
	for pattern, pool := range map[string]hugetlb.Pool{
		`none in the pool`: {PageSize: 2 << 20},
		`(?s)TYPE=hugetlbfs.*2048 KiB\t3 of 8 free.*window is freed.*allocate windows`: {PageSize: 2 << 20, Total: 8, Free: 3},
		`524288 KiB\t0 of 0 free, and up to 9 on demand`:                               {PageSize: 512 << 20, Overcommit: 9},
	} {
		var report strings.Builder
		reportHugePages(&report, []hugetlb.Pool{pool})
		if !regexp.MustCompile(pattern).MatchString(report.String()) {
			t.Errorf("no match for %q in:\n%s", pattern, &report)
		}
	}
}
