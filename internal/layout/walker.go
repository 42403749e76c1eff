package layout

import (
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/shmrma/shmrma/internal/kernel"
)

// A Walker is a place in a plan, and moves only forward. It must not be copied.
type Walker struct {
	leaf   *Step
	index  int // of the current block; leaf.Count once the leaf is used up
	cut    int // bytes of that block that are behind
	origin int // the leaf's offset from the buffer's address
	left   int // bytes of data ahead
	depth  int
	near   [nearLevels]level
	far    *[maxDepth]level // takes the place of near in a deeper plan
}

// nearLevels keeps a Walker cheap to clear, and is enough for arrays of five dimensions.
const nearLevels = 4

// A level is a place in a Loop.
type level struct {
	loop       *Step
	pass, part int
	origin     int // of the pass
}

var farLevels = sync.Pool{New: func() any { return new([maxDepth]level) }}

// packedRow is the plan of a packed buffer.
var packedRow = Step{Form: Strided, Count: 1, Block: endless}

// Reset puts w at the start of count instances of t. Measure must have accepted
// them, but t may have been freed since.
func (w *Walker) Reset(t *Type, count int) {
	w.left, w.depth, w.index, w.cut = count*t.size, 0, 0, 0
	if w.leaf, w.origin = &t.leaf, t.leaf.Offset; w.left > t.leaf.Count*t.leaf.Block {
		w.enterPlan(t.Plan())
	}
}

func (w *Walker) enterPlan(p *Plan) {
	if p.Depth > nearLevels && w.far == nil {
		w.far = farLevels.Get().(*[maxDepth]level)
	}
	w.enter(&p.Root, 0)
}

// Release lets other walkers have w's memory, so that not even the deepest plan needs
// an allocation. Only Reset may follow.
func (w *Walker) Release() {
	if w.far != nil {
		farLevels.Put(w.far)
		w.far = nil
	}
}

// join puts a new walker where another is.
func (w *Walker) join(other *Walker) {
	if *w = *other; other.far != nil {
		w.far = farLevels.Get().(*[maxDepth]level)
		copy(w.far[:], other.far[:other.depth])
	}
}

func (w *Walker) level(depth int) *level {
	if w.far != nil {
		return &w.far[depth]
	}
	return &w.near[depth]
}

// enter goes to the first block of s, whose offset counts from origin.
func (w *Walker) enter(s *Step, origin int) {
	for origin += s.Offset; s.Form == Loop; origin += s.Offset {
		*w.level(w.depth) = level{loop: s, origin: origin}
		w.depth++
		s = s.part(0)
	}
	w.leaf, w.index, w.origin = s, 0, origin
}

// nextLeaf goes on from a leaf that is used up. There is always another.
func (w *Walker) nextLeaf() {
	for ; ; w.depth-- {
		l := w.level(w.depth - 1)
		if l.part++; l.part == int(l.loop.Parts) {
			if l.pass++; l.pass == l.loop.Count {
				continue
			}
			l.part, l.origin = 0, l.origin+l.loop.Stride
		}
		w.enter(l.loop.part(l.part), l.origin)
		return
	}
}

// head returns the offset and the size of what is left of the current block.
func (w *Walker) head() (offset, size int) {
	s := w.leaf
	offset, size = w.index*s.Stride, s.Block
	if s.Form != Strided {
		offset = s.word(w.index)
	}
	if s.Form == Ragged {
		size = s.word(s.Count + w.index)
	}
	return w.origin + offset + w.cut, size - w.cut
}

// skip moves on by n bytes of a head of the given size.
func (w *Walker) skip(n, head int) {
	if w.cut += n; n == head {
		w.index, w.cut = w.index+1, 0
	}
}

// blocksWithin returns how many of the leaf's remaining blocks, all of one size, fit in limit bytes.
func (w *Walker) blocksWithin(limit int) int {
	count := w.leaf.Count - w.index
	if count*w.leaf.Block > limit {
		return limit / w.leaf.Block
	}
	return count
}

// takeList moves past as many whole blocks of a list as fit in limit bytes. It stores
// them, with offsets that count from w.origin, and returns their size.
func (w *Walker) takeList(list *kernel.List, limit int) (size int) {
	s, first := w.leaf, w.index
	if s.Form == Listed {
		w.index += w.blocksWithin(limit)
		*list = kernel.List{Offsets: s.words(first, w.index), Block: s.Block}
		return (w.index - first) * s.Block
	}
	end := s.Count
	if size = s.Block; first > 0 || size > limit {
		for end, size = first, 0; end < s.Count && size+s.word(s.Count+end) <= limit; end++ {
			size += s.word(s.Count + end)
		}
	}
	w.index = end
	*list = kernel.List{Offsets: s.words(first, end), Lengths: s.words(s.Count+first, s.Count+end), Block: s.Stride}
	return size
}

// Bounds moves past the next n bytes, at least one, and returns a range [low, high) that
// holds them. It may end later than they do, by less than a short block.
func (w *Walker) Bounds(n int) (low, high int) {
	var list kernel.List
	low, high = math.MaxInt, math.MinInt
	for w.left -= n; n > 0; {
		if w.index == w.leaf.Count {
			w.nextLeaf()
		}
		first, head := w.head()
		size, least, greatest := min(head, n), first, first+min(head, n)
		switch {
		case w.cut > 0 || head >= n:
			w.skip(size, head)
		case w.leaf.Form == Strided:
			count := w.blocksWithin(n)
			last := first + (count-1)*w.leaf.Stride
			w.index, size, least, greatest = w.index+count, count*head, min(first, last), max(first, last)+head
		default:
			size = w.takeList(&list, n)
			least, greatest = w.origin+slices.Min(list.Offsets), w.origin+slices.Max(list.Offsets)+list.Block
		}
		low, high, n = min(low, least), max(high, greatest), n-size
	}
	return low, high
}

func (s *Step) part(i int) *Step {
	return (*Step)(unsafe.Add(unsafe.Pointer(s), s.Link+i*stepWords*wordBytes))
}

func (s *Step) word(i int) int { return *(*int)(unsafe.Add(unsafe.Pointer(s), s.Link+i*wordBytes)) }

func (s *Step) words(first, end int) []int {
	return unsafe.Slice((*int)(unsafe.Add(unsafe.Pointer(s), s.Link+first*wordBytes)), end-first)
}
