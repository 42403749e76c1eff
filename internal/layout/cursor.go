package layout

import "sort"

// A Cursor walks the data of some instances of a type, in type-map order. It
// holds no pointer to itself, so it stays on the stack, and a copy of it walks
// on independently. The zero Cursor is at its end.
//
// To stay small whatever the nesting, it remembers only the innermost loops
// that it has entered. Once it has left all of those, it finds its place again
// from the top, by the number of bytes behind it.
type Cursor struct {
	current remainder
	loaded  int // bytes of data up to the end of current
	total   int
	top     loop
	frames  [keptFrames]frame // a ring
	depth   uint              // the innermost frame, modulo the ring
	kept    int               // how many frames are valid
}

const keptFrames = 4

// A frame is a place in a loop that has a body.
type frame struct {
	body   *body
	next   int // index of the next part
	origin int // offset of this pass
	stride int
	passes int // still to come after this one
}

// nextPass goes back to the first part, unless this pass is the last.
func (f *frame) nextPass() bool {
	if f.passes == 0 {
		return false
	}
	f.passes--
	f.next = 0
	f.origin += f.stride
	return true
}

// A remainder is what is left of a run: all but cut bytes of the first block.
type remainder struct {
	Run
	cut int
}

// start returns the offset of the next byte.
func (r *remainder) start() int { return r.Offset + r.cut }

// head returns the bytes left in the first block.
func (r *remainder) head() int { return r.Block - r.cut }

// skipBlocks moves to the start of the nth block after the first.
func (r *remainder) skipBlocks(n int) {
	r.Offset += n * r.Stride
	r.Count -= n
	r.cut = 0
}

// skipBytes moves on by n bytes, at most to the end of the first block.
func (r *remainder) skipBytes(n int) {
	if r.cut += n; r.cut == r.Block {
		r.skipBlocks(1)
	}
}

// instances sets l to the loop over count instances of t.
func (l *loop) instances(t *Type, count int) {
	l.Run, l.body = t.root.Run, t.root.body
	if count <= 0 || t.size == 0 {
		l.Run, l.body = Run{}, nil
	} else if !l.absorb(count, t.extent) {
		l.Run, l.body = Run{Block: t.size, Stride: t.extent, Count: count}, &t.instance
	}
}

// Reset puts c at the start of count instances of t. Measure must have accepted
// them, but t may have been freed since.
func (c *Cursor) Reset(t *Type, count int) {
	c.top.instances(t, count)
	c.total, c.kept = c.top.size(), 0
	if c.top.body == nil {
		c.current, c.loaded = remainder{Run: c.top.Run}, c.total
		return
	}
	c.current, c.loaded = remainder{}, 0
	c.enter(&c.top, 0, 0, 0)
}

// Next returns the next run, of at most limit bytes. It splits a block only if
// that is longer than limit; the rest of it then comes as a run of its own.
// It reports false at the end, or if limit is not positive.
func (c *Cursor) Next(limit int) (Run, bool) {
	if limit <= 0 || !c.ready() {
		return Run{}, false
	}
	r := &c.current
	if r.cut > 0 || r.Block > limit {
		piece := Run{Offset: r.start(), Block: min(r.head(), limit), Count: 1}
		r.skipBytes(piece.Block)
		return piece, true
	}
	run := r.Run
	if run.size() > limit {
		run.Count = limit / run.Block
	}
	r.skipBlocks(run.Count)
	return run, true
}

// ready makes sure that c.current holds data, if any is left.
func (c *Cursor) ready() bool {
	return c.current.Count > 0 || c.loaded < c.total && c.load()
}

// load moves to the next run, which must exist. It returns true for ready's sake.
func (c *Cursor) load() bool {
	for {
		if c.kept == 0 {
			c.descend()
		}
		f := &c.frames[c.depth%keptFrames]
		if f.next == len(f.body.parts) && !f.nextPass() {
			c.depth--
			c.kept--
			continue
		}
		part := &f.body.parts[f.next]
		f.next++
		if part.body != nil {
			c.enter(part, f.origin, 0, 0)
			continue
		}
		c.current.Run = Run{f.origin + part.Offset, part.Block, part.Stride, part.Count}
		c.loaded += part.size()
		return true
	}
}

// enter adds a frame for l, whose offset counts from origin, at the given pass
// and part. A full ring forgets its outermost frame.
func (c *Cursor) enter(l *loop, origin, pass, part int) *frame {
	c.depth++
	c.kept = min(c.kept+1, keptFrames)
	f := &c.frames[c.depth%keptFrames]
	f.body, f.next = l.body, part
	f.origin, f.stride, f.passes = origin+l.Offset+pass*l.Stride, l.Stride, l.Count-1-pass
	return f
}

// descend rebuilds the frames around the run that starts after c.loaded bytes.
func (c *Cursor) descend() {
	l, origin, position := &c.top, 0, c.loaded
	for {
		parts := l.body.parts
		pass, within := position/l.Block, position%l.Block
		i := sort.Search(len(parts), func(i int) bool { return parts[i].before > within }) - 1
		f := c.enter(l, origin, pass, i)
		if parts[i].body == nil {
			return
		}
		f.next++
		l, origin, position = &parts[i], f.origin, within-parts[i].before
	}
}
