// Package topology describes the machine's CPUs and NUMA nodes, and places memory on them.
package topology

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Node is a NUMA node that has CPUs. On A64FX it is a core memory group.
type Node struct {
	ID   int
	CPUs []int // ascending
}

var system = os.DirFS("/sys/devices/system")

var nodes = sync.OnceValue(func() []Node { return readNodes(system) })

// Nodes returns the NUMA nodes that have CPUs, by ascending ID. It is empty
// when the kernel describes none. The caller must not change the result.
func Nodes() []Node { return nodes() }

func readNodes(system fs.FS) []Node {
	var nodes []Node
	directories, _ := fs.Glob(system, "node/node[0-9]*") // the pattern is well-formed
	for _, directory := range directories {
		id, err := strconv.Atoi(strings.TrimPrefix(path.Base(directory), "node"))
		if cpus := readList(system, directory+"/cpulist"); err == nil && len(cpus) > 0 {
			nodes = append(nodes, Node{id, cpus})
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return a.ID - b.ID })
	return nodes
}

// HomeNode returns the NUMA node of the allowed CPUs, or -1 if they span
// several nodes or the machine has only one.
func HomeNode() int {
	cpus, err := AllowedCPUs()
	if err != nil {
		return -1
	}
	return homeNode(Nodes(), cpus)
}

func homeNode(nodes []Node, cpus []int) int {
	home := slices.IndexFunc(nodes, func(node Node) bool {
		return !slices.ContainsFunc(cpus, func(cpu int) bool { return !slices.Contains(node.CPUs, cpu) })
	})
	if len(nodes) < 2 || home < 0 {
		return -1
	}
	return nodes[home].ID
}

// A Core lists the hardware threads of one core.
type Core []int

// AllowedCores returns the allowed CPUs, grouped by NUMA node and then by core.
func AllowedCores() ([][]Core, error) {
	cpus, err := AllowedCPUs()
	if err != nil {
		return nil, err
	}
	return groupCores(system, cpus), nil
}

func groupCores(system fs.FS, allowed []int) [][]Core {
	left := slices.Clone(allowed)
	var groups [][]Core
	// The last node gathers the CPUs that sysfs leaves out, which may be all of them.
	for _, node := range append(readNodes(system), Node{CPUs: allowed}) {
		var cores []Core
		for _, cpu := range node.CPUs {
			var core Core
			for _, thread := range append(readList(system, fmt.Sprintf("cpu/cpu%d/topology/thread_siblings_list", cpu)), cpu) {
				if i := slices.Index(left, thread); i >= 0 {
					core = append(core, thread)
					left = slices.Delete(left, i, i+1)
				}
			}
			if core != nil {
				cores = append(cores, core)
			}
		}
		if cores != nil {
			groups = append(groups, cores)
		}
	}
	return groups
}

// readList reads a file in the kernel's list format, such as "0-3,8". A file
// that is absent, as in some containers, gives an empty list.
func readList(system fs.FS, name string) []int {
	text, err := fs.ReadFile(system, name)
	if err != nil {
		return nil
	}
	var list []int
	for span := range strings.SplitSeq(string(text), ",") {
		var first, last int
		switch fields, _ := fmt.Sscanf(span, "%d-%d", &first, &last); fields {
		case 0:
			continue
		case 1:
			last = first
		}
		for i := first; i <= last; i++ {
			list = append(list, i)
		}
	}
	return list
}
