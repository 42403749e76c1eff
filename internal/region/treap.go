package region

import "sync/atomic"

// The owner's side of the treap. Records are ordered by start, then by index.

// at returns a record of the owner's, whose chunks are all mapped.
func (g *Registry) at(index uint32) *record {
	found, _ := g.record(index)
	return found
}

func (g *Registry) before(a, b uint32) bool {
	startA, startB := g.at(a).start.Load(), g.at(b).start.Load()
	return startA < startB || startA == startB && a < b
}

func (g *Registry) outranks(a, b uint32) bool { return g.byIndex[a].priority > g.byIndex[b].priority }

// link gives a node its children, and returns it.
func (g *Registry) link(index, left, right uint32) uint32 {
	last := index
	for _, child := range [...]uint32{left, right} {
		if candidate := g.at(child).endsLast.Load(); g.at(candidate).end.Load() > g.at(last).end.Load() {
			last = candidate
		}
	}
	node := g.at(index)
	update(&node.left, left)
	update(&node.right, right)
	update(&node.endsLast, last)
	return index
}

// update leaves an unchanged word in its readers' caches. Most on a path are unchanged.
func update(word *atomic.Uint32, value uint32) {
	if word.Load() != value {
		word.Store(value)
	}
}

func (g *Registry) children(index uint32) (left, right uint32) {
	node := g.at(index)
	return node.left.Load(), node.right.Load()
}

func (g *Registry) insert(root, index uint32) uint32 {
	if root == 0 || g.outranks(index, root) {
		below, above := g.split(root, index)
		return g.link(index, below, above)
	}
	left, right := g.children(root)
	if g.before(index, root) {
		return g.link(root, g.insert(left, index), right)
	}
	return g.link(root, left, g.insert(right, index))
}

func (g *Registry) remove(root, index uint32) uint32 {
	left, right := g.children(root)
	switch {
	case root == index:
		return g.merge(left, right)
	case g.before(index, root):
		return g.link(root, g.remove(left, index), right)
	}
	return g.link(root, left, g.remove(right, index))
}

func (g *Registry) split(root, pivot uint32) (below, above uint32) {
	if root == 0 {
		return 0, 0
	}
	left, right := g.children(root)
	if g.before(root, pivot) {
		below, above = g.split(right, pivot)
		return g.link(root, left, below), above
	}
	below, above = g.split(left, pivot)
	return below, g.link(root, above, right)
}

func (g *Registry) merge(below, above uint32) uint32 {
	if below == 0 || above == 0 {
		return below | above
	}
	if g.outranks(below, above) {
		left, right := g.children(below)
		return g.link(below, left, g.merge(right, above))
	}
	left, right := g.children(above)
	return g.link(above, g.merge(below, left), right)
}
