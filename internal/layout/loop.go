package layout

import "slices"

// A Run is Count blocks of Block bytes, the first at Offset and each Stride
// bytes after the one before. Stride may be zero or negative, and means
// nothing when Count is 1.
type Run struct{ Offset, Block, Stride, Count int }

// A loop without a body is its Run. With one, each of its blocks stands for a
// pass through the body, which holds Block bytes of data.
//
// Offsets are added without checks: the type's bounds have been checked, and
// every sum that is used lies within them.
type loop struct {
	Run
	body   *body
	before int // bytes of data that precede this loop in the body that holds it
}

// A body is a list of loops, none of them empty, with offsets that count from
// the start of the pass.
type body struct {
	parts  []loop
	depth  int
	blocks int // in one pass
}

// setParts makes parts b's own.
func (b *body) setParts(parts []loop) {
	b.parts, b.depth = parts, 1
	before := 0
	for i := range parts {
		part := &parts[i]
		part.before = before
		before += part.size()
		if part.body == nil {
			b.blocks += part.Count
		} else {
			b.blocks += part.Count * part.body.blocks
			b.depth = max(b.depth, part.body.depth+1)
		}
	}
}

// enclose returns a loop that makes one pass through parts, which it keeps. It moves
// their origin to the first, so that equal patterns get equal bodies.
func enclose(parts ...loop) loop {
	if cap(parts) > 2*len(parts) {
		parts = slices.Clone(parts)
	}
	origin, b := parts[0].Offset, new(body)
	b.setParts(parts)
	for i := range b.parts {
		b.parts[i].Offset -= origin
	}
	last := b.parts[len(parts)-1]
	return loop{Run: Run{Offset: origin, Block: last.before + last.size(), Count: 1}, body: b}
}

func (r Run) size() int { return r.Block * r.Count }

func (l *loop) isBlock() bool { return l.body == nil && l.Count == 1 }

// absorb turns l into count copies of itself, stride apart, if that takes no
// further loop.
func (l *loop) absorb(count, stride int) bool {
	switch {
	case count == 1:
	case l.Count > 1:
		if l.Count*l.Stride != stride {
			return false
		}
		l.Count *= count
	case l.body == nil && l.Block == stride:
		l.Block *= count
	default:
		l.Count, l.Stride = count, stride
	}
	return true
}

func (l loop) repeat(count, stride int) loop {
	if !l.absorb(count, stride) {
		l = enclose(l)
		l.Count, l.Stride = count, stride
	}
	return l
}

// follows reports whether l is known to be earlier, moved by distance. It looks
// only one level into their bodies: what lies deeper came from an older type,
// and is shared if it came from the same one.
func (l *loop) follows(earlier *loop, distance int) bool {
	moved := earlier.Run
	moved.Offset += distance
	if l.Run != moved {
		return false
	}
	return l.body == earlier.body ||
		l.body != nil && earlier.body != nil && slices.Equal(l.body.parts, earlier.body.parts)
}
