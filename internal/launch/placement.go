package launch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shmrma/shmrma/internal/topology"
)

// A Placement says which of the allowed CPUs each rank is bound to. It is a flag value.
type Placement int

// The placements. Ranks that outnumber the cores get a hardware thread each,
// and are not bound at all if they outnumber those too.
const (
	Compact Placement = iota // fill one NUMA node after another
	Spread                   // deal the ranks out to the NUMA nodes in turn
	Unbound
)

var placementNames = []string{"compact", "spread", "none"}

func (p Placement) String() string { return placementNames[p] }

// Type names the value in a command's help.
func (Placement) Type() string { return strings.Join(placementNames, "|") }

// Set reads a placement's name, in any letter case.
func (p *Placement) Set(text string) error {
	i := slices.Index(placementNames, strings.ToLower(strings.TrimSpace(text)))
	if i < 0 {
		return fmt.Errorf("%w: placement %q; expected compact, spread or none", ErrInvalid, text)
	}
	*p = Placement(i)
	return nil
}

// assign returns the CPUs of each rank, or nil for one that is not bound.
func (p Placement) assign(ranks, coresPerRank int) ([][]int, error) {
	if p == Unbound {
		return make([][]int, ranks), nil
	}
	nodes, err := topology.AllowedCores()
	if err != nil {
		return nil, err
	}
	return p.assignOn(nodes, ranks, coresPerRank)
}

func (p Placement) assignOn(nodes [][]topology.Core, ranks, coresPerRank int) ([][]int, error) {
	cores := slices.Concat(nodes...)
	if coresPerRank < 1 || coresPerRank > 1 && coresPerRank > len(cores)/ranks {
		return nil, fmt.Errorf("%w: %d ranks of %d cores each, on %d allowed cores", ErrInvalid, ranks, coresPerRank, len(cores))
	}
	cpus := make([][]int, ranks)
	if ranks > len(slices.Concat(cores...)) {
		return cpus, nil
	}
	free := make([][]topology.Core, len(nodes))
	for i, node := range nodes {
		free[i] = node
		if ranks > len(cores) {
			free[i] = slices.Collect(slices.Chunk(slices.Concat(node...), 1))
		}
	}
	node := 0
	for rank := range cpus {
		for range coresPerRank {
			for len(free[node]) == 0 {
				node = (node + 1) % len(free)
			}
			cpus[rank] = append(cpus[rank], free[node][0]...)
			free[node] = free[node][1:]
		}
		if p == Spread {
			node = (node + 1) % len(free)
		}
	}
	return cpus, nil
}
