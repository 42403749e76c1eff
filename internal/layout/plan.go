package layout

// A Plan is a type compiled for moving its data, by a Walker in Go and by mpi/core in C.
//
// It heads Bytes bytes of memory that hold its other steps and its lists, and no
// pointer: a copy of those bytes, aligned to 8, is the same plan. Nobody changes it.
// Its size is in proportion to the type's description.
//
// Root describes an endless row of instances, so count instances are the first
// count*Size bytes of it, and the loop that runs plans knows no counts. That loop moves
// n bytes between two walkers, each at some block of a leaf, whose unmoved rest is its
// head. Until n is used up, it takes the first case that applies:
//
//  1. Both are at the start of a block, and their leaves are Strided with the same Block,
//     or, in a copy, are one list at one index: a rows or mirror kernel moves as many
//     blocks as both have.
//  2. Both heads are shorter than n/4 and than ShortBlock, or the source of a reduction is a
//     list with so short a head: whole elements, up to StageBytes, are packed into a
//     buffer and moved from there, by this same loop.
//  3. One is at the start of a block that is shorter than the other's head: a rows,
//     scatter or gather kernel moves as many whole blocks as fit in that head and in n.
//     No reduction gathers.
//  4. The shorter head, or n bytes if that is less, moves by the dense kernel.
//
// A put or get runs it with the kernels that copy, and an accumulate with those of its
// operation, under the stripes of the target's span. A fetching accumulate first copies
// the same bytes to the result, with a second walker on the target. Blocks hold whole
// elements, unless a hole divides them, as in (int16, int32): such elements of the
// target are packed, combined there, and unpacked.
type Plan struct {
	Size, Extent int // of one instance
	Low, High    int // its data lies in [Low, High)
	Depth        int // the most Loops around a leaf, at most maxDepth
	Bytes        int
	Root         Step // unset if Size is zero
}

// The sizes in the rules of Plan.
const (
	ShortBlock = 512
	StageBytes = 4096
)

// A Form says what a Step is. All but Loop are leaves.
type Form int32

// The forms. Block or pass i starts at the step's Offset, plus:
const (
	Strided Form = iota // i*Stride
	Listed              // offsets[i]; Link leads to Count offsets, of which the first is zero
	Ragged              // likewise, and Count lengths follow them
	Loop                // i*Stride; Link leads to Parts steps, which each pass runs in order
)

// A Step is Count blocks of data, or Count passes through other steps. None is empty,
// and its bytes of data fit in an int. Strides and offsets may be negative.
type Step struct {
	Form   Form
	Parts  int32
	Offset int // from the start of the enclosing pass, or from the buffer's address
	Count  int
	Block  int // bytes of data in a block or a pass; if Ragged, in all blocks
	Stride int // if Ragged, the greatest length
	Link   int // in bytes from this Step
}

func (s *Step) size() int {
	if s.Form == Ragged {
		return s.Block
	}
	return s.Count * s.Block
}
