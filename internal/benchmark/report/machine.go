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

// OfNode reports whether a fact belongs to the node and the program, and not to one run.
func (f Fact) OfNode() bool { return slices.Contains([]string{"cpu", "cpus", "linux", "build"}, f.Key) }

// GoConfiguration writes the facts for benchstat, which splits its tables by those of the node and by the
// given keys. The others are comments, since runs that differ in them are what one compares.
func (facts Facts) GoConfiguration(keys ...string) string {
	var lines strings.Builder
	for _, f := range facts {
		if !f.OfNode() && !slices.Contains(keys, f.Key) {
			lines.WriteString("# ")
		}
		fmt.Fprintf(&lines, "%s: %s\n", f.Key, f.Value)
	}
	return lines.String()
}

// cpuCounts is how the fact cpus begins. It counts all, whichever this process may use.
const cpuCounts = "%d, NUMA nodes %d"

// Machine describes this machine and the settings of this process.
func Machine() Facts {
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only for a bad pointer
	cpus, nodes := 0, topology.Nodes()
	for _, node := range nodes {
		cpus += len(node.CPUs)
	}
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
		{"cpus", fmt.Sprintf(cpuCounts+", pages of %s", cmp.Or(cpus, runtime.NumCPU()), max(1, len(nodes)), choice.Bytes(os.Getpagesize()))},
		{"linux", unix.ByteSliceToString(system.Release[:])},
		{"build", fmt.Sprintf("%s %s, %s kernels", runtime.Version(), runtime.GOARCH, arch.Name())},
		{"version", version.String()},
		{"settings", cmp.Or(strings.Join(set, " "), "defaults")},
		{"date", time.Now().UTC().Format(time.DateOnly)},
	}
}
