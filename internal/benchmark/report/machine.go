package report

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/benchmark/choice"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/topology"
	"github.com/shmrma/shmrma/internal/version"
)

// A Fact describes the conditions of a run. Its key is one word in lower case.
type Fact struct{ Key, Value string }

// Facts keep their order.
type Facts []Fact

// Get returns the value of a key, or "".
func (facts Facts) Get(key string) string {
	if i := slices.IndexFunc(facts, func(f Fact) bool { return f.Key == key }); i >= 0 {
		return facts[i].Value
	}
	return ""
}

// Comment writes a line "# key: value" for each fact.
func (facts Facts) Comment() string {
	var lines strings.Builder
	for _, f := range facts {
		fmt.Fprintf(&lines, "# %s: %s\n", f.Key, f.Value)
	}
	return lines.String()
}

// Caption describes the machine in one line.
func (facts Facts) Caption() string {
	return fmt.Sprintf("%s, Linux %s", facts.Get("cpu"), facts.Get("linux"))
}

// cpuCounts counts the CPUs and the NUMA nodes of this machine, whichever this process may use.
func cpuCounts() (cpus, nodes int) {
	all := topology.Nodes()
	for _, node := range all {
		cpus += len(node.CPUs)
	}
	return cmp.Or(cpus, runtime.NumCPU()), max(1, len(all))
}

// Machine describes this machine and the settings of this process.
func Machine() Facts {
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only for a bad pointer
	cpus, nodes := cpuCounts()
	var set []string
	for _, entry := range os.Environ() {
		if strings.HasPrefix(entry, settings.Prefix) {
			set = append(set, strings.Join(strings.Fields(entry), " "))
		}
	}
	slices.Sort(set)
	unnamed := fmt.Sprintf("%s %s, part %#x", runtime.GOARCH, cpuid.CPU.VendorString, cpuid.CPU.Model)
	return Facts{
		{"cpu", cmp.Or(strings.TrimSpace(cpuid.CPU.BrandName), unnamed)},
		{"cpus", fmt.Sprintf("%d, NUMA nodes %d, pages of %s", cpus, nodes, choice.Bytes(os.Getpagesize()))},
		{"linux", unix.ByteSliceToString(system.Release[:])},
		{"build", fmt.Sprintf("%s %s, %s kernels", runtime.Version(), runtime.GOARCH, arch.Name())},
		{"version", version.String()},
		{"settings", cmp.Or(strings.Join(set, " "), "defaults")},
		{"date", time.Now().UTC().Format(time.DateOnly)},
	}
}
