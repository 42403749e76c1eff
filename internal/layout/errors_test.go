package layout

import (
	"errors"
	"math"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func failure[T any](_ T, err error) error { return err }

func freedType() *Type {
	t := must(Dup(double))
	if err := t.Free(); err != nil {
		panic(err)
	}
	return t
}

func TestBadInput(t *testing.T) {
	const most, least = math.MaxInt, math.MinInt
	box := func(size, subsize, start int) error {
		return failure(Subarray([]int{4, size}, []int{1, subsize}, []int{0, start}, RowMajor, double))
	}
	share := func(rank int, d Dimension) error { return failure(Darray(rank, []Dimension{d}, RowMajor, double)) }
	one := []int{1}
	for _, row := range []struct {
		err, want error
		text      string
	}{
		{failure(Contiguous(-1, double)), ErrInvalid, "count -1"},
		{failure(Vector(-2, 1, 1, double)), ErrInvalid, "count -2"},
		{failure(HVector(1, -3, 1, double)), ErrInvalid, "block length -3"},
		{failure(Indexed([]int{1, 1}, one, double)), ErrInvalid, "2 block lengths but 1"},
		{failure(HIndexed([]int{1, -4}, []int{0, 8}, double)), ErrInvalid, "length -4 of block 1"},
		{failure(IndexedBlock(-5, nil, double)), ErrInvalid, "block length -5"},
		{failure(Struct(Field{0, 1, char}, Field{8, -6, char})), ErrInvalid, "count -6"},
		{failure(Subarray(nil, nil, nil, RowMajor, double)), ErrInvalid, "no dimensions"},
		{failure(Subarray(one, one, nil, RowMajor, double)), ErrInvalid, "0 starts"},
		{failure(Subarray(one, one, []int{0}, 7, double)), ErrInvalid, "order 7"},
		{box(5, 3, 3), ErrInvalid, "dimension 1 has size 5, which does not hold 3 elements from 3"},
		{box(5, -1, 0), ErrInvalid, "-1 elements"},
		{box(5, 1, -1), ErrInvalid, "from -1"},
		{box(5, most, most), ErrInvalid, "size 5"},
		{box(least, 1, 0), ErrInvalid, "size -9"},
		{share(2, Dimension{8, 2, Block, 0}), ErrInvalid, "rank 2"},
		{share(-1, Dimension{8, 2, Cyclic, 0}), ErrInvalid, "rank -1"},
		{share(0, Dimension{8, 0, Block, 0}), ErrInvalid, "Processes:0"},
		{share(0, Dimension{-8, 1, Block, 0}), ErrInvalid, "Size:-8"},
		{share(0, Dimension{8, 2, Block, 3}), ErrInvalid, "too short"},
		{share(0, Dimension{8, 2, Cyclic, -1}), ErrInvalid, "negative block length"},
		{share(0, Dimension{8, 2, 9, 0}), ErrInvalid, "unknown distribution"},
		{failure(double.Measure(-1)), ErrInvalid, "count -1"},
		{double.Free(), ErrInvalid, "float64"},

		{failure(Contiguous(1<<60, double)), ErrOverflow, "1152921504606846976 instances"},
		{failure(Vector(1<<31, 1<<31, 0, double)), ErrOverflow, "count 2147483648"},
		{failure(Vector(2, 1, 1<<61, double)), ErrOverflow, "stride 2305843009213693952"},
		{failure(HVector(2, 1, least, double)), ErrOverflow, "hvector"},
		{failure(IndexedBlock(1, []int{1 << 61}, double)), ErrOverflow, "indexed block"},
		{failure(HIndexedBlock(1, []int{least / 2, most / 2}, double)), ErrOverflow, "hindexed block"},
		{failure(Struct(Field{0, most, char}, Field{0, most, char}, Field{0, 2, char})), ErrOverflow, "3 fields"},
		{failure(Struct(Field{0, 1, double}, Field{most - 1, 1, char})), ErrOverflow, "2 fields"},
		{failure(Resized(1, most, double)), ErrOverflow, "lower bound 1"},
		{box(1<<58, 1, 0), ErrOverflow, "sizes [4 288230376151711744]"},
		{share(0, Dimension{most, 2, Cyclic, most}), ErrOverflow, "darray"},
		{failure(double.Measure(1 << 60)), ErrOverflow, "size 8"},
		{failure(must(Resized(0, 1<<62, char)).Measure(3)), ErrOverflow, "3 instances"},
		{failure(must(Resized(0, -1<<62, char)).Measure(3)), ErrOverflow, "3 instances"},
	} {
		if !errors.Is(row.err, row.want) || !strings.Contains(row.err.Error(), row.text) {
			t.Errorf("got %v, want %v with %q", row.err, row.want, row.text)
		}
	}
}

func TestNilAndFreedTypesAreRefused(t *testing.T) {
	one, zero := []int{1}, []int{0}
	for old, want := range map[*Type]error{nil: ErrInvalid, freedType(): ErrFreed} {
		for i, err := range []error{
			failure(Contiguous(1, old)), failure(Vector(1, 1, 1, old)), failure(HVector(1, 1, 1, old)),
			failure(Indexed(one, one, old)), failure(HIndexed(nil, nil, old)),
			failure(IndexedBlock(1, one, old)), failure(HIndexedBlock(1, one, old)),
			failure(Struct(Field{0, 0, old})), failure(Resized(0, 1, old)), failure(Dup(old)),
			failure(Subarray(one, one, zero, RowMajor, old)), failure(Darray(0, []Dimension{{1, 1, Block, 0}}, RowMajor, old)),
			failure(old.Measure(0)), failure(old.Measure(1)), old.Free(),
		} {
			if !errors.Is(err, want) {
				t.Errorf("call %d: got %v, want %v", i, err, want)
			}
		}
	}
}

func TestNestingLimit(t *testing.T) {
	shallow := double
	for range 10 * maxDepth {
		shallow = must(Resized(0, 16, must(Contiguous(1, must(Dup(shallow))))))
	}

	// Each level has too many irregular fields to be spliced into the next.
	fields := make([]Field, maxSpliced)
	for i := range fields {
		fields[i] = Field{i * (i + 1), 1, char}
	}
	nest := func(inner *Type) (*Type, error) { return Struct(append(fields, Field{-9, 1, inner})...) }
	deep := shallow
	for range maxDepth - 1 {
		deep = must(nest(deep))
	}
	if got, want := len(runsOf(deep, 2)), 2*((maxDepth-1)*len(fields)+1); got != want {
		t.Errorf("the deepest type has %d runs, want %d", got, want)
	}
	_, err := nest(deep)
	if !errors.Is(err, ErrTooDeep) {
		t.Errorf("one level more: got %v, want %v", err, ErrTooDeep)
	}
}

func TestCheckedArithmeticIsExact(t *testing.T) {
	operand := rapid.OneOf(rapid.Int(), rapid.SampledFrom([]int{math.MinInt, math.MaxInt, -1, 0, 1, 2, -1 << 32, 1 << 31, -1 << 62}))
	check(t, func(g generator) {
		a, b := operand.Draw(g.T, "a"), operand.Draw(g.T, "b")
		for i, op := range []struct {
			checked func(*checked, int, int) int
			exact   func(z, x, y *big.Int) *big.Int
		}{{(*checked).add, (*big.Int).Add}, {(*checked).sub, (*big.Int).Sub}, {(*checked).mul, (*big.Int).Mul}} {
			var c checked
			got, want := op.checked(&c, a, b), op.exact(new(big.Int), big.NewInt(int64(a)), big.NewInt(int64(b)))
			if c.overflow == want.IsInt64() || !c.overflow && int64(got) != want.Int64() {
				g.Fatalf("operation %d: got %d, overflow %v; want %v", i, got, c.overflow, want)
			}
		}
	})
}
