package element

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/shmrma/shmrma/internal/kernel"
	"github.com/shmrma/shmrma/internal/testing/guard"
)

// A block is its offsets on both sides, and its length.
type block struct{ to, from, bytes int }

// A rig runs one operation on blocks, and compares all their span with the portable result.
type rig struct {
	*testing.T
	op       Op
	kind     Kind
	dst, src []byte // between guard pages
	a, b     []byte // what they are filled with
}

func newRig(t *testing.T, size int) *rig {
	return &rig{T: t, dst: guard.Pages(t, size, 1), src: guard.Pages(t, size, 2)}
}

func (r *rig) use(op Op, k Kind, size int) {
	r.op, r.kind, r.a, r.b = op, k, awkward(k, size, 1), awkward(k, size, 2)
}

// check puts the blocks against the lower guard page on one side and the upper on the other, and then
// the other way round.
func (r *rig) check(name string, blocks []block, run func(dst, src unsafe.Pointer)) {
	r.Helper()
	var low, high block
	for _, b := range blocks {
		low.to, high.to = min(low.to, b.to), max(high.to, b.to+b.bytes)
		low.from, high.from = min(low.from, b.from), max(high.from, b.from+b.bytes)
	}
	const margin = 64
	dstSpan, srcSpan := high.to-low.to+margin, high.from-low.from
	for _, c := range []struct {
		dst, src []byte
		skip     int
	}{{r.dst[:dstSpan], r.src[len(r.src)-srcSpan:], 0}, {r.dst[len(r.dst)-dstSpan:], r.src[:srcSpan], margin}} {
		to, from := c.skip-low.to, -low.from
		copy(c.dst, r.a)
		copy(c.src, r.b)
		want := slices.Clone(c.dst)
		for _, b := range blocks {
			if element, operand := want[to+b.to:], c.src[from+b.from:][:b.bytes]; r.op == Replace {
				copy(element, operand)
			} else if b.bytes > 0 {
				reducePortable(r.op, r.kind, start(element), start(operand), b.bytes/r.kind.Size())
			}
		}
		run(unsafe.Add(start(c.dst), to), unsafe.Add(start(c.src), from))
		for _, b := range blocks {
			if got := c.dst[to+b.to:][:b.bytes]; r.op != Replace && same(r.kind, got, want[to+b.to:][:b.bytes]) {
				copy(want[to+b.to:], got) // another NaN
			}
		}
		if !bytes.Equal(c.dst, want) {
			r.Fatalf("%s: %v of %v is wrong on %d blocks, from %v", name, r.op, r.kind, len(blocks), blocks[:min(len(blocks), 5)])
		}
	}
}

type (
	rowsFunc func(dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, block, count int)
	listFunc func(dst, src unsafe.Pointer, l *kernel.List)
)

func (r *rig) checkRows(run rowsFunc, dstStride, srcStride, bytes, count int) {
	r.Helper()
	blocks := make([]block, count)
	for i := range blocks {
		blocks[i] = block{i * dstStride, i * srcStride, bytes}
	}
	r.check("rows", blocks, func(dst, src unsafe.Pointer) { run(dst, dstStride, src, srcStride, bytes, count) })
}

// checkList lays the blocks out in a random order. Those of a ragged list have up to so many bytes.
func (r *rig) checkList(run listFunc, packed kernel.Packed, ragged bool, bytes, count int) {
	r.Helper()
	random, size := rand.New(rand.NewPCG(uint64(bytes), uint64(count))), r.kind.Size()
	blocks, l := make([]block, count), kernel.List{Offsets: make([]int, count), Block: bytes}
	offset := -3 * size
	for turn, i := range random.Perm(count) {
		blocks[i] = block{offset, offset, bytes}
		if ragged && turn > 0 {
			blocks[i].bytes = random.IntN(bytes/size+1) * size
		}
		l.Offsets[i] = offset
		offset += blocks[i].bytes + random.IntN(3)*size
	}
	done := 0
	for i := range blocks {
		switch packed {
		case kernel.Source:
			blocks[i].from = done
		case kernel.Destination:
			blocks[i].to = done
		}
		if done += blocks[i].bytes; ragged {
			l.Lengths = append(l.Lengths, blocks[i].bytes)
		}
	}
	r.check(fmt.Sprint("list packed on side ", packed, ", ragged ", ragged), blocks, func(dst, src unsafe.Pointer) { run(dst, src, &l) })
}

// checkKernels runs the kernels of a set, whose names end in suffix, on blocks of one length.
func (r *rig) checkKernels(set kernel.Set, suffix string, bytes, count int) {
	r.Helper()
	if k := kernel.Func(set.Kernels["rows"+suffix]); k != 0 {
		r.checkRows(k.RunRows, bytes+3*r.kind.Size(), bytes, bytes, count)
		r.checkRows(k.RunRows, -bytes, 2*bytes+1, bytes, count)
	}
	for packed, name := range []string{kernel.Neither: "mirror", kernel.Source: "scatter", kernel.Destination: "gather"} {
		if k := kernel.Func(set.Kernels[name+suffix]); k != 0 {
			run := func(dst, src unsafe.Pointer, l *kernel.List) { k.RunList(dst, src, l, kernel.Packed(packed)) }
			r.checkList(run, kernel.Packed(packed), false, bytes, count)
			r.checkList(run, kernel.Packed(packed), true, bytes, count)
		}
	}
}

func usableSets() []kernel.Set {
	return slices.DeleteFunc(kernel.Sets(), func(s kernel.Set) bool { return !s.Usable })
}

func TestKernelsCopyBlocks(t *testing.T) {
	r := newRig(t, 16<<10)
	r.use(Replace, Uint8, 16<<10)
	for _, set := range usableSets() {
		for bytes := range 270 { // past the longest SVE vector, and four of AVX-512
			r.checkKernels(set, "", bytes, 1+bytes%5)
		}
		for bytes := 1; bytes <= 64; bytes *= 2 {
			for _, count := range []int{0, 1, 2, 3, 4, 5, 7, 8, 9, 31, 32, 33, 67} {
				r.checkKernels(set, "", bytes, count)
			}
		}
	}
}

func TestKernelsReduceBlocks(t *testing.T) {
	r := newRig(t, 4096)
	for _, set := range usableSets() {
		tested := map[string]bool{}
		eachAllowed(func(op Op, k Kind) {
			name := reduceKernelName(op, k)
			if set.Kernels["rows "+name] == 0 || tested[fmt.Sprint(name, k.Size())] {
				return
			}
			tested[fmt.Sprint(name, k.Size())] = true
			r.use(op, k, 4096)
			r.checkKernels(set, " "+name, k.Size(), 0)
			r.checkKernels(set, " "+name, k.Size(), 40)
			step := k.Size()
			if testing.Short() {
				step *= 1 + 2*(14/step)
			}
			for bytes := 0; bytes <= 272; bytes += step {
				r.checkKernels(set, " "+name, bytes, 1+bytes%3)
			}
		})
		if set.Kernels["sum/float64"] != 0 && len(tested) == 0 {
			t.Errorf("%s reduces no rows", set.Name)
		}
	}
}

// Go takes over where there is no kernel, cuts up long runs, and gives long blocks to the dense kernel.
func TestKernelsTakeManyAndLongBlocks(t *testing.T) {
	const size = 1 << 20
	r := newRig(t, size)
	for _, c := range []struct {
		op   Op
		kind Kind
	}{{Replace, Uint64}, {Sum, Int64}, {MaxLoc, Int64Int64}} {
		r.use(c.op, c.kind, size)
		rows := func(dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, block, count int) {
			ReduceRows(c.op, c.kind, dst, dstStride, src, srcStride, block, count)
		}
		list := func(dst, src unsafe.Pointer, l *kernel.List) { ReduceList(c.op, c.kind, dst, src, l) }
		for _, shape := range [][2]int{{16, kernel.Chunk/64 + 1}, {kernel.LongBlock - 16, 130}, {kernel.LongBlock, 3}} {
			bytes, count := shape[0], shape[1]
			r.checkRows(rows, -bytes-16, bytes, bytes, count)
			for _, ragged := range []bool{false, true} {
				r.checkList(list, kernel.Source, ragged, bytes, count)
				if c.op == Replace {
					r.checkList(kernel.Gather, kernel.Destination, ragged, bytes, count)
					r.checkList(kernel.Mirror, kernel.Neither, ragged, bytes, count)
				}
			}
		}
	}
}

// BenchmarkBlocks moves 256 blocks, as rows with gaps and as lists.
func BenchmarkBlocks(b *testing.B) {
	const count = 256
	dst, src := guard.Pages(b, 1<<20, 1), guard.Pages(b, 1<<20, 2)
	clear(dst)
	clear(src)
	for _, set := range usableSets() {
		for _, suffix := range []string{"", " sum/float64"} {
			for _, bytes := range []int{8, 16, 24, 64, 256, 2048} {
				random := rand.New(rand.NewPCG(1, 2))
				equal := kernel.List{Block: bytes}
				for i := range count {
					equal.Offsets = append(equal.Offsets, i*(bytes+40)+8*random.IntN(5))
				}
				ragged := equal
				for range count {
					ragged.Lengths = append(ragged.Lengths, 8+8*random.IntN(bytes/8))
				}
				run := func(name, form string, step func(k kernel.Func)) {
					if k := kernel.Func(set.Kernels[name+suffix]); k != 0 {
						b.Run(fmt.Sprint(set.Name, "/", form, suffix, "/", bytes), func(b *testing.B) {
							for b.Loop() {
								step(k)
							}
						})
					}
				}
				run("rows", "rows", func(k kernel.Func) { k.RunRows(start(dst), bytes+40, start(src), bytes, bytes, count) })
				run("scatter", "equal", func(k kernel.Func) { k.RunList(start(dst), start(src), &equal, kernel.Source) })
				run("scatter", "ragged", func(k kernel.Func) { k.RunList(start(dst), start(src), &ragged, kernel.Source) })
			}
		}
	}
}
