package doctor

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/adopt/holders"
	"github.com/shmrma/shmrma/internal/hugetlb"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/topology"
)

func describeMachine(out io.Writer) error {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return err
	}
	allowed, err := topology.AllowedCPUs()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Machine\n  processor\t%s\n", strings.TrimSpace(runtime.GOARCH+" "+cpuid.CPU.BrandName))
	fmt.Fprintf(out, "  kernels\t%s\n", arch.Name())
	fmt.Fprintf(out, "  Linux\t%s\n", unix.ByteSliceToString(system.Release[:]))
	fmt.Fprintf(out, "  page size\t%d KiB\n", os.Getpagesize()>>10)
	fmt.Fprintf(out, "  page test\t%s\n", describePageTest())
	fmt.Fprintf(out, "  allowed CPUs\t%s\n", cpuList(allowed))
	for _, node := range topology.Nodes() {
		fmt.Fprintf(out, "  NUMA node %d\tCPUs %s\n", node.ID, cpuList(node.CPUs))
	}
	for _, variable := range settings.Table {
		if value := os.Getenv(variable.Name); value != "" {
			fmt.Fprintf(out, "  setting\t%s=%q\n", variable.Name, value)
		}
	}
	reportHugePages(out, hugetlb.Pools())
	return nil
}

func describePageTest() string {
	if err := holders.TryPageTest(); err != nil {
		return fmt.Sprintf("none (%v): no adoption beside RDMA or asynchronous I/O", err)
	}
	return "migration by mbind: adoption works beside RDMA and asynchronous I/O"
}

// cpuList writes ascending numbers as the kernel does: 0-11,24.
func cpuList(cpus []int) string {
	var ranges []string
	for len(cpus) > 0 {
		last := 0
		for last+1 < len(cpus) && cpus[last+1] == cpus[last]+1 {
			last++
		}
		text := fmt.Sprint(cpus[0])
		if last > 0 {
			text += fmt.Sprint("-", cpus[last])
		}
		ranges, cpus = append(ranges, text), cpus[last+1:]
	}
	return strings.Join(ranges, ",")
}
