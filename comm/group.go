package comm

import (
	"slices"

	"github.com/shmrma/shmrma/internal/rmaerr"
)

// A Group is an ordered set of processes. It never changes, and needs no
// freeing. The zero Group is empty.
type Group struct{ members []int } // ranks in the world; see memberOf

// Size returns the number of members.
func (g Group) Size() int { return len(g.members) }

// Rank returns the caller's rank in the group, or [Undefined].
func (g Group) Rank() int { return slices.Index(g.members, job.rank) }

// Equal reports whether both groups have the same members in the same order.
func (g Group) Equal(other Group) bool { return slices.Equal(g.members, other.members) }

// Include returns the group of the given ranks, in the given order.
func (g Group) Include(ranks ...int) (Group, error) {
	members := make([]int, len(ranks))
	taken := make([]bool, g.Size())
	for i, rank := range ranks {
		if rank < 0 || rank >= g.Size() {
			return Group{}, rmaerr.New(ErrRank, "%d, in a group of %d", rank, g.Size())
		}
		if taken[rank] {
			return Group{}, rmaerr.New(ErrRank, "%d is listed twice", rank)
		}
		members[i], taken[rank] = g.members[rank], true
	}
	return Group{members}, nil
}

// Exclude returns the group without the given ranks.
func (g Group) Exclude(ranks ...int) (Group, error) {
	excluded, err := g.Include(ranks...)
	if err != nil {
		return Group{}, err
	}
	return g.Difference(excluded), nil
}

// Union returns the members of g, followed by those that only other has.
func (g Group) Union(other Group) Group {
	return Group{slices.Concat(g.members, other.Difference(g).members)}
}

// Intersection returns the members of g that other has too, in the order of g.
func (g Group) Intersection(other Group) Group { return g.Difference(g.Difference(other)) }

// Difference returns the members of g that other lacks.
func (g Group) Difference(other Group) Group {
	var members []int
	for rank, theirs := range g.RanksIn(other) {
		if theirs == Undefined {
			members = append(members, g.members[rank])
		}
	}
	return Group{members}
}

// RanksIn returns, for each member of g, its rank in other or [Undefined].
func (g Group) RanksIn(other Group) []int {
	index := make(map[int]int, other.Size())
	for rank, member := range other.members {
		index[member] = rank
	}
	ranks := make([]int, g.Size())
	for i, member := range g.members {
		rank, ok := index[member]
		if !ok {
			rank = Undefined
		}
		ranks[i] = rank
	}
	return ranks
}
