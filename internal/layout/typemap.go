package layout

import (
	"fmt"

	"github.com/shmrma/shmrma/internal/element"
)

// A typeMap is MPI's list of elements and displacements, held as loops. Every
// constructor is a formula of three operations on it: shift, repeat and join.
type typeMap struct {
	root    loop     // zero if size is
	size    int      // bytes of data
	data    interval // true bounds; zero if size is
	markers interval // bounds set by Resized, which outrank the data's in every descendant
	marked  bool
	kind    element.Kind
	align   int // the strictest alignment among the elements
}

func (c *checked) shift(m typeMap, distance int) typeMap {
	if m.size != 0 {
		m.root.Offset += distance
		m.data = c.move(m.data, distance)
	}
	if m.marked {
		m.markers = c.move(m.markers, distance)
	}
	return m
}

// repeat returns count copies of m, stride bytes apart.
func (c *checked) repeat(m typeMap, count, stride int) typeMap {
	if count == 0 {
		return typeMap{kind: m.kind}
	}
	reach := c.mul(count-1, stride)
	if m.size != 0 {
		m.root = m.root.repeat(count, stride)
		m.size = c.mul(m.size, count)
		m.data = c.sweep(m.data, reach)
	}
	if m.marked {
		m.markers = c.sweep(m.markers, reach)
	}
	return m
}

// block returns count consecutive instances of t, the first at offset.
func (c *checked) block(t *Type, count, offset int) typeMap {
	return c.shift(c.repeat(t.typeMap, count, t.extent), offset)
}

// join concatenates member(0) to member(n-1). Members without data have no say
// in the kind, unless all are empty.
func (c *checked) join(n int, member func(i int) typeMap) typeMap {
	var all typeMap
	parts := make([]loop, 0, n)
	for i := range n {
		m := member(i)
		if m.marked {
			if all.marked {
				m.markers = m.markers.union(all.markers)
			}
			all.markers, all.marked = m.markers, true
		}
		if len(parts) == 0 {
			all.kind, all.data = m.kind, m.data
		}
		if m.size == 0 {
			continue
		}
		if m.kind != all.kind {
			all.kind = element.Mixed
		}
		all.size = c.add(all.size, m.size)
		all.data = all.data.union(m.data)
		all.align = max(all.align, m.align)
		parts = append(parts, m.root)
	}
	if len(parts) > 0 {
		all.root = sequence(parts)
	}
	return all
}

func (c *checked) resize(m typeMap, lowerBound, extent int) typeMap {
	m.markers, m.marked = interval{lowerBound, c.add(lowerBound, extent)}, true
	return m
}

// extent is the distance between m's markers or, without any, the span of its
// data rounded up to its alignment, as a C compiler pads a struct.
func (c *checked) extent(m typeMap) int {
	span := c.sub(m.data.high, m.data.low)
	switch {
	case m.marked:
		return c.sub(m.markers.high, m.markers.low)
	case m.size == 0:
		return 0
	}
	padding := -span & (m.align - 1)
	c.add(m.data.high, padding) // the upper bound must exist too
	return c.add(span, padding)
}

// finish makes a type of m. Only an error needs the request described.
func (c *checked) finish(m typeMap, request func() string) (*Type, error) {
	t := newType(m, c.extent(m))
	if c.overflow {
		return nil, fmt.Errorf("%w: %s", ErrOverflow, request())
	}
	if depth := t.instance.depth; depth > maxDepth {
		return nil, fmt.Errorf("%w: %s needs %d loops, and the limit is %d",
			ErrTooDeep, request(), depth, maxDepth)
	}
	return t, nil
}

func newType(m typeMap, extent int) *Type {
	t := &Type{typeMap: m, extent: extent, dense: m.size == 0 || m.root.isBlock()}
	t.instancePart[0] = m.root
	t.instance.setParts(t.instancePart[:])
	if m.size > 0 && m.root.body == nil {
		row := m.root
		row.absorb(max(endless/m.size, 1), extent)
		t.leaf = strided(row.Run)
	}
	return t
}
