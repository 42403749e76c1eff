package datatype

import (
	"errors"
	"reflect"
	"testing"

	"github.com/shmrma/shmrma/internal/element"
)

func checkOf[T Element](t *testing.T, want element.Kind) {
	t.Helper()
	goType, got := reflect.TypeFor[T](), Of[T]()
	if got.layout().Kind() != want || got.Extent() != int(goType.Size()) {
		t.Errorf("Of[%v] has kind %v and extent %d", goType, got.layout().Kind(), got.Extent())
	}
	if goType.Kind() == reflect.Struct {
		if _, high := got.TrueBounds(); high != int(goType.Field(1).Offset)+4 {
			t.Errorf("Of[%v] ends at %d, not with its index", goType, high)
		}
	}
	if n := testing.AllocsPerRun(10, func() { got = Of[T]() }); n != 0 {
		t.Errorf("Of[%v] allocates %v times", goType, n)
	}
}

type (
	kelvin float32
	flag   bool
	best   Pair[float32]
)

func TestOf(t *testing.T) {
	checkOf[bool](t, element.Bool)
	checkOf[int](t, element.Int64)
	checkOf[int8](t, element.Int8)
	checkOf[int16](t, element.Int16)
	checkOf[int32](t, element.Int32)
	checkOf[int64](t, element.Int64)
	checkOf[uint](t, element.Uint64)
	checkOf[uint8](t, element.Uint8)
	checkOf[uint16](t, element.Uint16)
	checkOf[uint32](t, element.Uint32)
	checkOf[uint64](t, element.Uint64)
	checkOf[uintptr](t, element.Uint64)
	checkOf[float32](t, element.Float32)
	checkOf[float64](t, element.Float64)
	checkOf[complex64](t, element.Complex64)
	checkOf[complex128](t, element.Complex128)
	checkOf[Pair[int]](t, element.Int64Int32)
	checkOf[Pair[int16]](t, element.Int16Int32)
	checkOf[Pair[int32]](t, element.Int32Int32)
	checkOf[Pair[int64]](t, element.Int64Int32)
	checkOf[Pair[float32]](t, element.Float32Int32)
	checkOf[Pair[float64]](t, element.Float64Int32)
	checkOf[kelvin](t, element.Float32)
	checkOf[flag](t, element.Bool)
	checkOf[best](t, element.Float32Int32)
}

// The rules are tested in package layout. This checks that arguments reach it.
func TestConstructors(t *testing.T) {
	expect := func(size, lowerBound, extent int) func(*Type, error) {
		return func(got *Type, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
			if got.Size() != size || got.LowerBound() != lowerBound || got.Extent() != extent {
				t.Errorf("size %d, lower bound %d, extent %d", got.Size(), got.LowerBound(), got.Extent())
			}
		}
	}
	expect(12, 0, 12)(Contiguous(3, Int32))
	expect(24, -32, 40)(Vector(3, 2, -4, Int32))
	expect(24, 0, 32)(HVector(3, 2, 12, Int32))
	expect(12, 16, 24)(Indexed([]int{1, 2}, []int{4, 8}, Int32))
	expect(12, 4, 12)(HIndexed([]int{1, 2}, []int{4, 8}, Int32))
	expect(24, 16, 76)(IndexedBlock(3, []int{4, 20}, Int32))
	expect(24, 4, 28)(HIndexedBlock(3, []int{4, 20}, Int32))
	expect(4, -2, 7)(Resized(-2, 7, Int32))
	expect(4, 0, 4)(Int32.Dup())
	expect(0, 0, 0)(Struct())
	expect(0, 0, 0)(Contiguous(3, new(Type)))
}

func TestErrors(t *testing.T) {
	if got, err := Contiguous(1, nil); got != nil || !errors.Is(err, ErrInvalid) {
		t.Errorf("a nil type: %v, %v", got, err)
	}
	if got, err := Contiguous(1<<62, Int32); got != nil || !errors.Is(err, ErrOverflow) {
		t.Errorf("2^64 bytes: %v, %v", got, err)
	}
	if err := Int32.Free(); !errors.Is(err, ErrInvalid) {
		t.Errorf("freeing a predefined type: %v", err)
	}
}

func benchmarkOf[T Element](b *testing.B) {
	for b.Loop() {
		Of[T]()
	}
}

func BenchmarkOf(b *testing.B) {
	b.Run("number", benchmarkOf[kelvin])
	b.Run("pair", benchmarkOf[Pair[float64]])
}
