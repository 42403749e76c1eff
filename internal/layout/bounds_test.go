package layout

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
)

var (
	char   = Of(element.Uint8)
	short  = Of(element.Int16)
	cInt   = Of(element.Int32)
	double = Of(element.Float64)
)

type summary struct{ size, lowerBound, extent, low, high int }

func summarise(t *Type) summary {
	low, high := t.TrueBounds()
	return summary{t.Size(), t.LowerBound(), t.Extent(), low, high}
}

// Unless a row says otherwise, Open MPI 4.1 and MPICH 4.0 both give these values.
func TestBounds(t *testing.T) {
	two := func(a, b Field) *Type { return must(Struct(a, b)) }
	padded := two(Field{0, 1, double}, Field{8, 1, char})
	marked := must(Resized(-3, 9, cInt))
	for _, row := range []struct {
		name string
		t    *Type
		want summary
	}{
		{"padding at the end", padded, summary{9, 0, 16, 0, 9}},
		{"padding inside", two(Field{0, 1, char}, Field{8, 1, double}), summary{9, 0, 16, 0, 16}},
		{"negative offset", two(Field{4, 1, short}, Field{-8, 2, cInt}), summary{10, -8, 16, -8, 6}},
		{"misaligned start", two(Field{1, 1, char}, Field{2, 1, double}), summary{9, 1, 16, 1, 10}},
		{"complex", two(Field{0, 1, Of(element.Complex64)}, Field{8, 1, char}), summary{9, 0, 12, 0, 9}},
		{"long double", two(Field{0, 1, Of(element.LongDouble)}, Field{16, 1, char}), summary{17, 0, 32, 0, 17}},
		{"empty field", two(Field{0, 3, char}, Field{64, 0, double}), summary{3, 0, 3, 0, 3}},
		{"nested struct", two(Field{0, 2, padded}, Field{32, 1, short}), summary{20, 0, 40, 0, 34}},
		{"repeated markers", must(Contiguous(2, marked)), summary{8, -3, 18, 0, 13}},
		{"negative extent", must(Contiguous(3, must(Resized(0, -8, cInt)))), summary{12, -16, 8, -16, 4}},
		{"negative stride", must(Vector(3, 1, -2, padded)), summary{27, -64, 80, -64, 9}},
		{"indexed", must(Indexed([]int{3, 1}, []int{4, 0}, padded)), summary{36, 0, 112, 0, 105}},
		{"short and int", Of(element.Int16Int32), summary{6, 0, 8, 0, 8}},
		{"double and int", Of(element.Float64Int32), summary{12, 0, 16, 0, 12}},
		{"long double and int", Of(element.LongDoubleInt32), summary{20, 0, 32, 0, 20}},

		// The standard's and Open MPI's. MPICH's extents are 32, 32 and 17.
		{"markers outrank data", two(Field{0, 1, marked}, Field{16, 1, double}), summary{12, -3, 9, 0, 24}},
		{"markers are not padded", two(Field{0, 1, marked}, Field{16, 1, must(Resized(0, 9, double))}), summary{12, -3, 28, 0, 24}},
		{"hvector is padded", must(HVector(2, 1, 9, double)), summary{16, 0, 24, 0, 17}},
		// The standard's. Both MPIs pad the inner padding again, to 24.
		{"padding is not inherited", two(Field{0, 1, char}, Field{1, 1, padded}), summary{10, 0, 16, 0, 10}},
	} {
		if got := summarise(row.t); got != row.want {
			t.Errorf("%s: got %+v, want %+v", row.name, got, row.want)
		}
	}
}

// Open MPI 4.1 and MPICH 4.0 both give these extents and elements.
func TestArrays(t *testing.T) {
	box := func(order Order) *Type {
		return must(Subarray([]int{3, 4, 5}, []int{2, 2, 3}, []int{1, 0, 2}, order, cInt))
	}
	share := func(rank int, order Order, d ...Dimension) *Type { return must(Darray(rank, d, order, cInt)) }
	plane := []Dimension{{5, 2, Cyclic, 0}, {9, 3, Cyclic, 2}}
	cube := []Dimension{{5, 2, Cyclic, 2}, {2, 1, Undistributed, 0}, {3, 2, Block, 0}}
	wide := must(Resized(-4, 8, cInt))
	for _, row := range []struct {
		name     string
		t        *Type
		extent   int
		elements []int32
	}{
		{"row-major box", box(RowMajor), 240, []int32{22, 23, 24, 27, 28, 29, 42, 43, 44, 47, 48, 49}},
		{"column-major box", box(ColumnMajor), 240, []int32{25, 26, 28, 29, 37, 38, 40, 41, 49, 50, 52, 53}},
		{"box of resized", must(Subarray([]int{3, 4}, []int{2, 2}, []int{1, 1}, RowMajor, wide)), 96, []int32{10, 12, 18, 20}},
		{"last block", share(2, RowMajor, Dimension{10, 3, Block, 0}), 40, []int32{8, 9}},
		{"long blocks", share(1, RowMajor, Dimension{10, 3, Block, 6}), 40, []int32{6, 7, 8, 9}},
		{"nothing left", share(2, RowMajor, Dimension{10, 3, Block, 6}), 40, nil},
		{"short last cycle", share(1, RowMajor, Dimension{17, 2, Cyclic, 3}), 68, []int32{3, 4, 5, 9, 10, 11, 15, 16}},
		{"row-major plane", share(4, RowMajor, plane...), 180, []int32{11, 12, 17, 29, 30, 35}},
		{"column-major plane", share(4, ColumnMajor, plane...), 180, []int32{11, 13, 16, 18, 41, 43}},
		{"row-major cube", share(1, RowMajor, cube...), 120, []int32{2, 5, 8, 11, 26, 29}},
		{"column-major cube", share(1, ColumnMajor, cube...), 120, []int32{20, 21, 24, 25, 26, 29}},
	} {
		var indices, got [60]int32
		for i := range indices {
			indices[i] = int32(i)
		}
		Copy(unsafe.Pointer(&got), cInt, len(got), unsafe.Pointer(&indices), row.t, 1)
		elements := got[:row.t.Size()/4]
		if row.t.LowerBound() != 0 || row.t.Extent() != row.extent || !slices.Equal(elements, row.elements) {
			t.Errorf("%s: got %+v and %v, want extent %d and %v", row.name, summarise(row.t), elements, row.extent, row.elements)
		}
	}
}

func TestEveryKindIsPredefined(t *testing.T) {
	for i := range predefined {
		k := element.Kind(i)
		switch got := Of(k); {
		case (got == nil) != (k.Size() == 0):
			t.Errorf("Of(%v) = %v", k, got)
		case got != nil && (got.Kind() != k || got.Size() != k.Size()):
			t.Errorf("Of(%v) has kind %v and size %d", k, got.Kind(), got.Size())
		}
	}
}
