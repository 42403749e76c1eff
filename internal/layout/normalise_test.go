package layout

import (
	"math"
	"runtime"
	"slices"
	"testing"
	"unsafe"
)

func runsOf(t *Type, count int) (runs []Run) {
	var c Cursor
	c.Reset(t, count)
	for r, ok := c.Next(math.MaxInt); ok; r, ok = c.Next(math.MaxInt) {
		runs = append(runs, r)
	}
	return runs
}

// footprint returns the bytes that a type keeps alive, counting shared bodies each time.
func footprint(t *Type) int { return int(unsafe.Sizeof(*t)) + bodyBytes(&t.instance) }

func bodyBytes(b *body) int {
	if b == nil {
		return 0
	}
	total := int(unsafe.Sizeof(*b)) + cap(b.parts)*int(unsafe.Sizeof(loop{}))
	for _, part := range b.parts {
		total += bodyBytes(part.body)
	}
	return total
}

func listOf(n int, item func(i int) int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = item(i)
	}
	return list
}

func TestFourGiBIsOneSmallBlock(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		gib := must(Contiguous(1<<30, char))
		array := must(Subarray([]int{4}, []int{4}, []int{0}, RowMajor, gib))
		types := []*Type{gib, array, must(Dup(array))}
		for _, victim := range order {
			for _, whole := range types[1:] {
				if whole == nil {
					continue
				}
				shape, err := whole.Measure(1)
				if err != nil || shape != (Shape{1 << 32, 0, 1 << 32, true}) {
					t.Fatalf("freeing in order %v: Measure = %+v, %v", order, shape, err)
				}
				if runs := runsOf(whole, 1); !slices.Equal(runs, []Run{{0, 1 << 32, 0, 1}}) || footprint(whole) >= 1024 {
					t.Fatalf("freeing in order %v: runs %v in %d bytes", order, runs, footprint(whole))
				}
			}
			if err := types[victim].Free(); err != nil {
				t.Fatal(err)
			}
			types[victim] = nil
			runtime.GC()
		}
	}
}

func TestRegularLayoutsGiveLongRuns(t *testing.T) {
	const n = 1000
	face := func(subsizes ...int) *Type {
		return must(Subarray([]int{64, 64, 64}, subsizes, []int{0, 0, 0}, RowMajor, double))
	}
	gapped := func(second int) *Type { return must(Indexed([]int{1, 2}, []int{0, second}, char)) }
	stride3 := listOf(n, func(i int) int { return 3 * i })
	for _, row := range []struct {
		name  string
		t     *Type
		count int
		want  []Run
	}{
		{"instances", double, n, []Run{{0, 8 * n, 0, 1}}},
		{"vector without gaps", must(Vector(n, 2, 2, double)), 3, []Run{{0, 48 * n, 0, 1}}},
		{"backward vector", must(Vector(n, 1, -2, double)), 1, []Run{{0, 8, -16, n}}},
		{"resized instances", must(Resized(0, 24, double)), n, []Run{{0, 8, 24, n}}},
		{"vectors that continue", must(Resized(0, 160, must(Vector(10, 1, 2, double)))), n, []Run{{0, 8, 16, 10 * n}}},
		{"regular indexed", must(IndexedBlock(2, stride3, double)), 1, []Run{{0, 16, 24, n}}},
		{"adjoining indexed", must(Indexed([]int{1, 0, 2, 3}, []int{1, 9, 2, 4}, double)), 2, []Run{{8, 96, 0, 1}}},
		{"regular once merged", must(Indexed([]int{1, 1, 2, 2}, []int{0, 1, 4, 8}, double)), 1, []Run{{0, 16, 32, 3}}},
		{"regular stretch", must(IndexedBlock(1, append([]int{-7}, stride3...), char)), 1, []Run{{-7, 1, 0, 1}, {0, 1, 3, n}}},
		{"padded struct", must(Struct(Field{0, 1, double}, Field{8, 1, char})), n, []Run{{0, 9, 16, n}}},
		{"lookalike fields", must(Struct(Field{0, 1, gapped(3)}, Field{16, 1, gapped(5)})), 1,
			[]Run{{0, 1, 0, 1}, {3, 2, 0, 1}, {16, 1, 0, 1}, {21, 2, 0, 1}}},
		{"top face", face(1, 64, 64), 1, []Run{{0, 32768, 0, 1}}},
		{"front face", face(64, 1, 64), 1, []Run{{0, 512, 32768, 64}}},
		{"side face", face(64, 64, 1), 2, []Run{{0, 8, 512, 8192}}},
		{"cyclic", must(Darray(1, []Dimension{{1 << 40, 4, Cyclic, 2}}, RowMajor, char)), 1, []Run{{2, 2, 8, 1 << 37}}},
	} {
		if got := runsOf(row.t, row.count); !slices.Equal(got, row.want) {
			t.Errorf("%s: got %d runs, starting %v; want %v", row.name, len(got), got[:min(len(got), 3)], row.want)
		}
	}
}

func TestPatternsTakeLittleMemory(t *testing.T) {
	const n = 30000
	odd := Dimension{100003, 3, Cyclic, 5}
	for name, typ := range map[string]*Type{
		"indexed box":       must(IndexedBlock(1, listOf(n, func(i int) int { return i%10*2 + i/10%30*50 + i/300*9000 }), double)),
		"alternating":       must(Indexed(listOf(n, func(i int) int { return 1 + i%2 }), listOf(n, func(i int) int { return 4 * i }), double)),
		"indexed vectors":   must(IndexedBlock(3, listOf(n, func(i int) int { return 5 * i }), must(Vector(4, 1, 3, cInt)))),
		"vector of vectors": must(Vector(1<<15, 3, 7, must(Vector(1<<15, 2, 5, double)))),
		"uneven darray":     must(Darray(8, []Dimension{odd, odd}, RowMajor, double)),
	} {
		if got := footprint(typ); got >= 2048 {
			t.Errorf("%s takes %d bytes", name, got)
		}
	}
}
