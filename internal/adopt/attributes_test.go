package adopt

import (
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/topology"
)

// survives checks a property before, during and after an adoption of b.
func survives(t *testing.T, b []byte, holds func() bool) {
	t.Helper()
	before := holds()
	lease := adopt(t, newSpace(t), b)
	during := holds()
	release(t, lease)
	if after := holds(); !before || !during || !after {
		t.Errorf("before: %v, adopted: %v, released: %v", before, during, after)
	}
	wantFilled(t, b)
}

func TestLockSurvives(t *testing.T) {
	child.Run(t, func() {
		child.Unprivileged(t)
		b := fill(anonymous(t, 2*onePage))
		defer child.Limit(t, unix.RLIMIT_MEMLOCK, uint64(onePage))() // no room for a second copy
		must(t, unix.Mlock(b[:onePage]))
		survives(t, b, func() bool { return isLocked(rangeOf(b[:onePage])) && !isLocked(rangeOf(b[onePage:])) })
	})
}

func TestExecutableStaysSo(t *testing.T) {
	b := fill(anonymous(t, onePage))
	must(t, unix.Mprotect(b, int(vma.ReadWrite)|unix.PROT_EXEC))
	survives(t, b, func() bool { return mappingsIn(t, rangeOf(b))[0].Access&unix.PROT_EXEC != 0 })
}

func TestMemoryPolicySurvives(t *testing.T) {
	const modeBind = 2
	b := anonymous(t, onePage)
	bound := policy{modeBind, getPolicy(0, ofAllowedNodes).nodes}
	if bound.force(rangeOf(b)); policyAt(address(b)) != bound {
		need.Hardware(t, "mbind is not available")
	}
	survives(t, fill(b), func() bool { return policyAt(address(b)) == bound })

	next := fill(anonymous(t, onePage)) // staged in the same place
	survives(t, next, func() bool { return policyAt(address(next)).mode != modeBind })
}

func TestPagesStayOnTheirNode(t *testing.T) {
	nodes := topology.Nodes()
	if len(nodes) < 2 {
		need.Hardware(t, "needs several NUMA nodes")
	}
	nodeOf := func(b []byte) int {
		node, err := topology.NodeOf(unsafe.Pointer(&b[0]))
		must(t, err)
		return node
	}
	for _, node := range nodes {
		s, b := newSpace(t), anonymous(t, 8*onePage)
		must(t, topology.Prefer(b, node.ID))
		fill(b[:4*onePage])
		policy{}.force(rangeOf(b))
		lease := adopt(t, s, b)
		skipped := view(t, s.Segment(), rangeOf(b))[6*onePage:]
		skipped[0] = 1
		got := []int{nodeOf(b), nodeOf(skipped)}
		release(t, lease)
		got = append(got, nodeOf(b), nodeOf(b[6*onePage:]))
		if !slices.Equal(got, slices.Repeat([]int{node.ID}, 4)) || !policyAt(address(b)).isDefault() {
			t.Errorf("pages of node %d went to %v, with policy %d", node.ID, got, policyAt(address(b)).mode)
		}
	}
}

func TestHugePagesSurvive(t *testing.T) {
	b := anonymous(t, 2*chunkData)
	advise(rangeOf(b), unix.MADV_HUGEPAGE)
	whole := []vma.Range{rangeOf(fill(b))}
	if !slices.Equal(hugeIn(rangeOf(b)), whole) {
		need.Hardware(t, "needs free transparent huge pages of at most 4 MiB, and Linux 6.7")
	}
	// Whether the kernel finds each huge page is a matter of luck.
	survives(t, b, func() bool { return len(hugeIn(rangeOf(b))) > 0 })
}

func TestMainStackKeepsGrowing(t *testing.T) {
	child.Run(t, func() {
		mappings := mappingsIn(t, everywhere)
		stack := mappings[slices.IndexFunc(mappings, func(m vma.Mapping) bool { return m.Name == "[stack]" })]
		s, lowest := newSpace(t), stack.Start
		for range 3 { // Only the first is still labelled as the stack.
			adopt(t, s, vma.Range{Start: lowest, End: lowest + 8}.Bytes())
			lowest -= pageSize
		}
		*(*byte)(unsafe.Add(nil, lowest-4*pageSize)) = 1
	})
}
