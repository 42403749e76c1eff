package syncblock

import (
	"math/bits"
	"slices"
)

// Place says where a rank runs.
type Place struct {
	Host [16]byte
	NUMA int
}

// Step is one action of a barrier: signal Rank, or wait for its signal. A rank
// signals another at most once in a barrier, so a count for each sender will do.
type Step struct {
	Rank int
	Wait bool
}

// Schedule returns the O(log ranks) steps of one rank's barrier. Ranks gather at a
// leader of their NUMA node, and leaders at one of their host, by binomial trees.
// The widest level that has more than one member runs a dissemination barrier
// instead, which needs no release.
//
// Ordering: each signal is a release and each wait an acquire, and a chain of them
// leads from every rank's entry to every rank's exit.
func Schedule(rank int, places []Place) []Step {
	members := make([]int, len(places))
	for i := range members {
		members[i] = i
	}
	if !slices.ContainsFunc(places, func(p Place) bool { return p != places[0] }) {
		return disseminate(members, rank)
	}
	wholeHost := func(p Place) Place { return Place{Host: p.Host} }
	var up, down []Step
	for _, level := range []func(Place) Place{func(p Place) Place { return p }, wholeHost} {
		group, leaders := partition(members, rank, func(r int) Place { return level(places[r]) })
		if len(leaders) == 1 {
			break
		}
		gather, release := tree(group, slices.Index(group, rank))
		up, down = append(up, gather...), append(release, down...)
		if group[0] != rank {
			return append(up, down...)
		}
		members = leaders
	}
	return slices.Concat(up, disseminate(members, slices.Index(members, rank)), down)
}

// partition returns the members that share rank's key, and the first of each key.
func partition(members []int, rank int, key func(int) Place) (group, leaders []int) {
	seen := map[Place]bool{}
	for _, member := range members {
		k := key(member)
		if k == key(rank) {
			group = append(group, member)
		}
		if !seen[k] {
			seen[k] = true
			leaders = append(leaders, member)
		}
	}
	return group, leaders
}

func tree(group []int, me int) (gather, release []Step) {
	for distance := 1; me&distance == 0 && me+distance < len(group); distance *= 2 {
		gather = append(gather, Step{group[me+distance], true})
		release = append(release, Step{group[me+distance], false})
	}
	if me != 0 {
		parent := group[me-1<<bits.TrailingZeros(uint(me))]
		gather, release = append(gather, Step{parent, false}), append(release, Step{parent, true})
	}
	slices.Reverse(release)
	return gather, release
}

func disseminate(group []int, me int) (steps []Step) {
	n := len(group)
	steps = slices.Grow(steps, 2*bits.Len(uint(n-1)))
	for distance := 1; distance < n; distance *= 2 {
		steps = append(steps, Step{group[(me+distance)%n], false}, Step{group[(me+n-distance)%n], true})
	}
	return steps
}
