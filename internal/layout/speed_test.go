package layout

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
)

// randomType nests up to three constructors over doubles, or over mixed elements, to at most 256 KiB of data.
func randomType(r *rand.Rand, mixed bool) (t *Type, name string) {
	t, name = double, "double"
	if mixed {
		t, name = []*Type{char, cInt, double}[r.IntN(3)], "element"
	}
	for range 1 + r.IntN(3) {
		room := min(256<<10/t.Size(), 4<<20/t.Extent())
		upTo := func(most int) int { return int(math.Pow(float64(max(1, min(most, room))), r.Float64())) }
		length := upTo(64)
		count := upTo(min(2000, room/length))
		switch r.IntN(5) {
		case 0:
			t, name = must(Vector(count, length, length+upTo(16), t)), fmt.Sprintf("vector(%d×%d %s)", count, length, name)
		case 1, 2:
			lengths, at, uneven := make([]int, count), 0, r.IntN(2)
			displacements := listOf(count, func(i int) int {
				lengths[i] = length - uneven*r.IntN(length)
				at += lengths[i] + r.IntN(4)
				return at - lengths[i]
			})
			t, name = must(Indexed(lengths, displacements, t)), fmt.Sprintf("indexed(%d×%d..%d %s)", count, length-uneven*(length-1), length, name)
		case 3:
			rows := upTo(min(32, room/length))
			planes := upTo(min(32, room/length/rows))
			box := []int{planes, rows, length}
			t, name = must(Subarray([]int{planes, rows + 1, length + 2}, box, []int{0, 1, 1}, RowMajor, t)), fmt.Sprintf("subarray(%v %s)", box, name)
		case 4:
			other, end := double, length*t.Extent()+8
			if mixed {
				other = []*Type{char, cInt}[r.IntN(2)]
			}
			t, name = must(Struct(Field{0, length, t}, Field{end, upTo(8), other})), fmt.Sprintf("struct(%d %s)", length, name)
		}
	}
	return t, name
}

// A piece is contiguous on both sides of a transfer.
type piece struct{ to, from, size int }

func piecesOf(to, from *Type, size int) (pieces []piece) {
	var writer, reader Walker
	writer.Reset(to, size/to.Size())
	reader.Reset(from, size/from.Size()+1)
	for size > 0 {
		for _, w := range []*Walker{&writer, &reader} {
			if w.index == w.leaf.Count {
				w.nextLeaf()
			}
		}
		d, toHead := writer.head()
		s, fromHead := reader.head()
		n := min(toHead, fromHead, size)
		if last := len(pieces) - 1; last >= 0 && pieces[last].to+pieces[last].size == d && pieces[last].from+pieces[last].size == s {
			pieces[last].size += n
		} else {
			pieces = append(pieces, piece{d, s, n})
		}
		writer.skip(n, toHead)
		reader.skip(n, fromHead)
		size -= n
	}
	return pieces
}

// fastest returns the nanoseconds of one call, from the best of a few batches.
func fastest(calls int, f func()) float64 {
	best := time.Hour
	for range 5 {
		start := time.Now()
		for range calls {
			f()
		}
		best = min(best, time.Since(start))
	}
	return float64(best) / float64(calls)
}

// BenchmarkRandomTypes looks for cliffs. It reports the time of transfers with 80 random types
// over that of a plain loop through their expanded blocks, and logs the slow ones.
func BenchmarkRandomTypes(b *testing.B) {
	const types, overhead = 80, 20 // nanoseconds that any transfer may take
	dst, src := make([]byte, 64<<20), make([]byte, 64<<20)
	clear(src)
	for _, op := range []element.Op{element.Replace, element.Sum} {
		for _, sides := range []string{"scatter", "gather", "mirror", "unlike"} {
			b.Run(fmt.Sprint(op, "/", sides), func(b *testing.B) {
				r := rand.New(rand.NewPCG(1, 2))
				logs, worst, transfers := 0.0, 0.0, 0.0
				for b.Loop() {
					for i := range types {
						mixed := op == element.Replace && i%2 == 0
						to, name := randomType(r, mixed)
						from, size := to, to.Size()*(1+r.IntN(2)*r.IntN(1+16<<10/to.Size()))
						switch other, otherName := randomType(r, mixed); {
						case sides == "scatter":
							from = char
						case sides == "gather":
							to = char
						case sides == "unlike" && (size/other.Size()+1)*other.Extent() < len(src)/2:
							from, name = other, name+" from "+otherName
						}
						pieces, calls := piecesOf(to, from, size), 1+100_000/(size+200)
						toCount, fromCount := size/to.Size(), size/from.Size()+1
						planned := fastest(calls, func() {
							var writer, reader Walker
							writer.Reset(to, toCount)
							reader.Reset(from, fromCount)
							kind := []element.Kind{element.Float64, element.Uint8}[op/element.Replace]
							writer.Reduce(op, kind, unsafe.Pointer(&dst[0]), &reader, unsafe.Pointer(&src[0]), size)
						})
						plain := fastest(calls, func() { plainLoop(op, dst, src, pieces) })
						ratio := planned / (plain + overhead)
						if ratio > 2 {
							b.Logf("%.1f: %.0f ns for %d bytes in %d pieces of %s", ratio, planned, size, len(pieces), name)
						}
						logs, worst, transfers = logs+math.Log(ratio), max(worst, ratio), transfers+1
					}
				}
				b.ReportMetric(math.Exp(logs/transfers), "mean-ratio")
				b.ReportMetric(worst, "worst-ratio")
			})
		}
	}
}

func plainLoop(op element.Op, dst, src []byte, pieces []piece) {
	if op == element.Replace {
		for _, p := range pieces {
			copy(dst[p.to:p.to+p.size], src[p.from:])
		}
		return
	}
	for _, p := range pieces {
		sums := unsafe.Slice((*float64)(unsafe.Pointer(&dst[p.to])), p.size/8)
		for i, operand := range unsafe.Slice((*float64)(unsafe.Pointer(&src[p.from])), len(sums)) {
			sums[i] += operand
		}
	}
}

func BenchmarkCompile(b *testing.B) {
	lengths := listOf(1000, func(i int) int { return 1 + i*i%7%3 })
	displacements := listOf(1000, func(i int) int { return 12*i + i*i*i%1009%8 })
	for name, construct := range map[string]func() (*Type, error){
		"column":  func() (*Type, error) { return Vector(16, 1, 24, double) },
		"patch":   func() (*Type, error) { return Subarray([]int{99, 99}, []int{32, 32}, []int{0, 0}, RowMajor, double) },
		"indexed": func() (*Type, error) { return Indexed(lengths, displacements, double) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(construct()).Plan()
			}
		})
	}
}
