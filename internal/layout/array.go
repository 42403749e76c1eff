package layout

import "fmt"

// An Order says which dimension of an array varies fastest in memory.
type Order int

const (
	RowMajor    Order = iota // the last, as in Go and C
	ColumnMajor              // the first, as in Fortran
)

// Subarray returns the box of subsizes at starts, in an array of old with the
// given sizes. Its extent is the whole array's. The box may be empty.
func Subarray(sizes, subsizes, starts []int, order Order, old *Type) (*Type, error) {
	const name = "subarray"
	if len(subsizes) != len(sizes) || len(starts) != len(sizes) {
		return nil, invalid(name, "%d sizes, %d subsizes and %d starts", len(sizes), len(subsizes), len(starts))
	}
	axes := make([]axis, len(sizes))
	for i, size := range sizes {
		if size < 0 || subsizes[i] < 0 || starts[i] < 0 || starts[i] > size-subsizes[i] {
			return nil, invalid(name, "dimension %d has size %d, which does not hold %d elements from %d",
				i, size, subsizes[i], starts[i])
		}
		axes[i] = axis{size: size, blocks: Run{Offset: starts[i], Block: subsizes[i], Count: 1}}
	}
	return array(name, axes, order, old)
}

// A Distribution says how a dimension is dealt out to processes.
type Distribution int

const (
	Undistributed Distribution = iota // the first process has all of it
	Block                             // one block each
	Cyclic                            // blocks in turn
)

// A Dimension is one dimension of a distributed array and of its process grid.
type Dimension struct {
	Size         int // elements in the whole array
	Processes    int
	Distribution Distribution
	BlockLength  int // 0 is the default: an even share for Block, 1 for Cyclic
}

// Darray returns rank's share of an array of old. Ranks fill the process grid
// in row-major order, whatever the array's. Its extent is the whole array's.
func Darray(rank int, dimensions []Dimension, order Order, old *Type) (*Type, error) {
	const name = "darray"
	axes := make([]axis, len(dimensions))
	grid := make([]int, len(dimensions))
	rest := rank
	for i := len(dimensions) - 1; i >= 0; i-- {
		d := dimensions[i]
		length, problem := d.blockLength()
		if problem != "" {
			return nil, invalid(name, "dimension %d, %+v, %s", i, d, problem)
		}
		axes[i] = distribute(d.Size, length, d.Processes, rest%d.Processes)
		grid[i] = d.Processes
		rest /= d.Processes
	}
	if rank < 0 || rest != 0 {
		return nil, invalid(name, "rank %d is outside the process grid %v", rank, grid)
	}
	return array(name, axes, order, old)
}

// blockLength returns the length that makes d a cyclic distribution, as all
// three kinds are, or else what is wrong with d.
func (d Dimension) blockLength() (length int, problem string) {
	if d.Size < 0 || d.Processes < 1 {
		return 0, "needs a size of at least 0 and at least one process"
	}
	switch {
	case d.Distribution == Undistributed:
		return max(d.Size, 1), ""
	case d.BlockLength < 0:
		return 0, "has a negative block length"
	case d.Distribution == Cyclic:
		return max(d.BlockLength, 1), ""
	case d.Distribution != Block:
		return 0, "has an unknown distribution"
	}
	share := max(ceilDiv(d.Size, d.Processes), 1)
	if d.BlockLength != 0 && d.BlockLength < share {
		return 0, "has blocks too short to cover it"
	}
	return max(d.BlockLength, share), ""
}

func ceilDiv(a, b int) int { return a/b + min(a%b, 1) }

// An axis selects indices of one dimension: whole blocks, then the last tail.
type axis struct {
	size   int
	blocks Run
	tail   int
}

// distribute hands out size indices, length at a time, and returns one process's.
func distribute(size, length, processes, process int) axis {
	a := axis{size: size}
	whole := size / length
	if process < whole {
		a.blocks = Run{Offset: process * length, Block: length, Count: ceilDiv(whole-process, processes)}
	}
	if a.blocks.Count > 1 {
		a.blocks.Stride = processes * length
	}
	if whole%processes == process {
		a.tail = size % length
	}
	return a
}

// array returns the elements that every axis selects.
func array(name string, axes []axis, order Order, old *Type) (*Type, error) {
	if err := checkType(name, old); err != nil {
		return nil, err
	}
	if len(axes) == 0 {
		return nil, invalid(name, "no dimensions")
	}
	if order != RowMajor && order != ColumnMajor {
		return nil, invalid(name, "order %d is neither RowMajor nor ColumnMajor", order)
	}
	var c checked
	sizes := make([]int, len(axes))
	m, step := old.typeMap, old.extent
	for i := range axes {
		if order == RowMajor {
			i = len(axes) - 1 - i
		}
		m = c.pick(m, step, axes[i])
		sizes[i] = axes[i].size
		step = c.mul(step, sizes[i])
	}
	return c.finish(c.resize(m, 0, step), func() string {
		return fmt.Sprintf("%s: sizes %v of extent %d", name, sizes, old.extent)
	})
}

// pick returns a copy of m at each index of a, where indices are step bytes apart.
func (c *checked) pick(m typeMap, step int, a axis) typeMap {
	at := func(r Run) typeMap {
		return c.shift(c.repeat(c.repeat(m, r.Block, step), r.Count, c.mul(r.Stride, step)), c.mul(r.Offset, step))
	}
	if a.tail == 0 {
		return at(a.blocks)
	}
	runs := [...]Run{a.blocks, {Offset: a.size - a.tail, Block: a.tail, Count: 1}}
	return c.join(len(runs), func(i int) typeMap { return at(runs[i]) })
}
