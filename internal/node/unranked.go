package node

const noRank = -1

// StartUnranked is Start for a process that needs its heap before it has joined a job.
// The next Start names it.
func StartUnranked() (*Node, error) { return Start(noRank) }

// takeRank is safe without a lock, since no peer knows of a Node that has no rank.
func (n *Node) takeRank(worldRank int) {
	if n.Endpoint.Rank == noRank && worldRank != noRank {
		n.Endpoint.Rank, n.Self.Rank = int32(worldRank), int32(worldRank)
	}
}
