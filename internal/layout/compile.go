package layout

import (
	"slices"
	"sync"
	"unsafe"
)

// The compiler's aim is that every leaf of a plan is worth a kernel call, so that the
// loop which runs it need not be clever. It unrolls what is too small into lists.
const (
	// A leaf or a pass is worth a call if it has either this many blocks or this many bytes.
	worthyBlocks = 32
	worthyBytes  = 2048
	// Passes that are not are unrolled into tiles of about this many blocks.
	tileBlocks = 128
	// Blocks of uneven length are cut to one length, which kernels move without a
	// branch, if that multiplies their number by at most this.
	mostCuts = 4
	// Unrolling may add so many blocks to a plan, and so many for each part of the description.
	freeBlocks    = 4096
	blocksPerPart = 16

	endless = 1 << 62 // bytes; no memory is that large

	wordBytes = int(unsafe.Sizeof(int(0)))
	stepWords = int(unsafe.Sizeof(Step{})) / wordBytes
	planWords = int(unsafe.Sizeof(Plan{})) / wordBytes
)

// Plan returns t's plan, which it compiles on first use.
func (t *Type) Plan() *Plan {
	if p := t.plan.Load(); p != nil {
		return p
	}
	return t.compile()
}

// A compiler writes a plan from the inside out. Until a step has its place in words,
// its Link is an index of words.
type compiler struct {
	words            []int
	steps            []Step // a stack of the sequences under way
	offsets, lengths []int  // blocks that will become the next step
	credit           int    // blocks that may still be unrolled
	placed           map[*body]sequenceAt
}

// sequenceAt locates steps in words.
type sequenceAt struct{ link, parts, depth int }

var compilers = sync.Pool{New: func() any { return &compiler{placed: map[*body]sequenceAt{}} }}

func (t *Type) compile() *Plan {
	c := compilers.Get().(*compiler)
	defer compilers.Put(c)
	defer clear(c.placed)
	c.words, c.steps, c.credit = append(c.words[:0], make([]int, planWords)...), c.steps[:0], freeBlocks

	head := Plan{Size: t.size, Extent: t.extent, Low: t.data.low, High: t.data.high}
	if t.size > 0 {
		head.Root, head.Depth = c.row(t)
		head.Root.link(planWords - stepWords)
	}
	head.Bytes = len(c.words) * wordBytes
	p := (*Plan)(unsafe.Pointer(&slices.Clone(c.words)[0]))
	*p = head
	t.plan.CompareAndSwap(nil, p)
	return t.plan.Load() // lists are recognised by their address
}

// row compiles an endless row of instances.
func (c *compiler) row(t *Type) (root Step, depth int) {
	var all loop
	all.instances(t, max(endless/t.size, 1))
	if all.body != nil && t.root.body == nil && all.Count > 1 && !all.body.worthAKernel(all.Block) {
		// Most transfers have one instance. Strided, it pairs with more layouts than a tile does.
		c.steps = append(c.steps, strided(t.root.Run))
		all.Offset += all.Stride
	}
	if all.body == nil {
		return strided(all.Run), 0
	}
	all.Count -= all.Count % all.tile() // nobody reaches the end
	depth = c.add(&all)
	if c.flush(); len(c.steps) == 1 {
		return c.steps[0], depth
	}
	size := 0
	for i := range c.steps {
		size += c.steps[i].size()
	}
	return loopOver(c.place(0, depth), Run{Block: size, Count: 1}), depth + 1
}

func (b *body) worthAKernel(size int) bool { return b.blocks >= worthyBlocks || size >= worthyBytes }

// tile returns how many passes of l make one of its plan.
func (l *loop) tile() int {
	if l.body.worthAKernel(l.Block) {
		return 1
	}
	return tileBlocks / l.body.blocks
}

// add appends l to the sequence under way, and returns how deep the Loops that it took are nested.
func (c *compiler) add(l *loop) (depth int) {
	c.credit += blocksPerPart
	if l.body == nil {
		if l.Count < worthyBlocks && l.size() < worthyBytes && l.Count <= c.credit {
			c.unroll(l, 0, 0, l.Count)
		} else {
			c.flush()
			c.steps = append(c.steps, strided(l.Run))
		}
		return 0
	}
	tile := l.tile()
	if tile == 1 || min(l.Count, 2*tile)*l.body.blocks > c.credit {
		c.flush()
		inner := c.sequence(l.body)
		c.steps = append(c.steps, loopOver(inner, l.Run))
		return inner.depth + 1
	}
	tiles := l.Count / tile
	if tiles < 2 {
		c.unroll(l, 0, 0, l.Count)
		return 0
	}
	c.flush()
	first := len(c.steps)
	c.unroll(l, -l.Offset, 0, tile)
	inner := c.place(first, 0)
	c.steps = append(c.steps, loopOver(inner, Run{l.Offset, tile * l.Block, tile * l.Stride, tiles}))
	c.unroll(l, 0, tiles*tile, l.Count)
	return 1
}

// sequence compiles a body once, however many loops share it.
func (c *compiler) sequence(b *body) sequenceAt {
	at, done := c.placed[b]
	if !done {
		first, depth := len(c.steps), 0
		for i := range b.parts {
			depth = max(depth, c.add(&b.parts[i]))
		}
		at = c.place(first, depth)
		c.placed[b] = at
	}
	return at
}

// unroll lists the blocks of some passes of l, whose offset counts from origin.
func (c *compiler) unroll(l *loop, origin, first, end int) {
	for pass := first; pass < end; pass++ {
		at := origin + l.Offset + pass*l.Stride
		if l.body == nil {
			c.offsets, c.lengths = append(c.offsets, at), append(c.lengths, l.Block)
			c.credit--
			continue
		}
		for i := range l.body.parts {
			part := &l.body.parts[i]
			c.unroll(part, at, 0, part.Count)
		}
	}
}

// flush makes a step of the listed blocks.
func (c *compiler) flush() {
	offsets, lengths := c.offsets, c.lengths
	c.offsets, c.lengths = offsets[:0], lengths[:0]
	if len(offsets) == 0 {
		return
	}
	origin, size, grain := offsets[0], 0, lengths[0]
	for _, length := range lengths {
		size += length
		grain = gcd(grain, length)
	}
	step := Step{Form: Listed, Offset: origin, Count: size / grain, Block: grain, Link: len(c.words)}
	switch {
	case step.Count == len(offsets) && evenlySpaced(offsets):
		step = strided(Run{origin, grain, offsets[min(1, len(offsets)-1)] - origin, step.Count})
	case step.Count <= mostCuts*len(offsets):
		for i, offset := range offsets {
			for cut := 0; cut < lengths[i]; cut += grain {
				c.words = append(c.words, offset-origin+cut)
			}
		}
	default:
		step.Form, step.Count, step.Block, step.Stride = Ragged, len(offsets), size, slices.Max(lengths)
		for _, offset := range offsets {
			c.words = append(c.words, offset-origin)
		}
		c.words = append(c.words, lengths...)
	}
	c.steps = append(c.steps, step)
}

func gcd(a, b int) int {
	if a&(a-1) == 0 { // as is usual, and needs no division
		return min(a, b&-b)
	}
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func evenlySpaced(offsets []int) bool {
	for i := 2; i < len(offsets); i++ {
		if offsets[i]-offsets[i-1] != offsets[1]-offsets[0] {
			return false
		}
	}
	return true
}

// place ends the sequence that began at steps[first], and moves it to words.
func (c *compiler) place(first, depth int) sequenceAt {
	c.flush()
	at := sequenceAt{link: len(c.words), parts: len(c.steps) - first, depth: depth}
	for _, step := range c.steps[first:] {
		step.link(len(c.words))
		c.words = append(c.words, (*[stepWords]int)(unsafe.Pointer(&step))[:]...)
	}
	c.steps = c.steps[:first]
	return at
}

// link makes Link count from the step, which lies at the given index of words.
func (s *Step) link(index int) {
	if s.Form != Strided {
		s.Link = (s.Link - index) * wordBytes
	}
}

func strided(r Run) Step {
	return Step{Form: Strided, Offset: r.Offset, Count: r.Count, Block: r.Block, Stride: r.Stride}
}

func loopOver(inner sequenceAt, passes Run) Step {
	s := strided(passes)
	s.Form, s.Parts, s.Link = Loop, int32(inner.parts), inner.link
	return s
}
