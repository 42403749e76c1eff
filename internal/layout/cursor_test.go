package layout

import (
	"math"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/element"
)

func TestCursorOutlivesItsType(t *testing.T) {
	inner := must(Vector(3, 1, 2, cInt))
	outer := must(Vector(2, 1, 5, inner))
	want := runsOf(outer, 2)

	var c Cursor
	c.Reset(outer, 2)
	var got []Run
	for _, victim := range []*Type{inner, outer} {
		r, _ := c.Next(math.MaxInt)
		got = append(got, r)
		if err := victim.Free(); err != nil {
			t.Fatal(err)
		}
		runtime.GC()
	}
	for r, ok := c.Next(math.MaxInt); ok; r, ok = c.Next(math.MaxInt) {
		got = append(got, r)
	}
	if len(want) != 4 || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNextWithoutRoomTakesNothing(t *testing.T) {
	var c Cursor
	if r, ok := c.Next(8); ok {
		t.Errorf("the zero cursor gave %v", r)
	}
	c.Reset(double, 1)
	if r, ok := c.Next(0); ok {
		t.Errorf("Next(0) gave %v", r)
	}
	if r, _ := c.Next(8); r.size() != 8 {
		t.Errorf("Next(8) then gave %v", r)
	}
}

func TestAbsoluteAddresses(t *testing.T) {
	foreign, err := unix.Mmap(-1, 0, 16, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(foreign) })
	copy(foreign, "world --- hello ")
	address := int(uintptr(unsafe.Pointer(&foreign[0])))
	words := must(HIndexed([]int{6, 5}, []int{address + 10, address}, char))

	var got [11]byte
	Copy(unsafe.Pointer(&got), char, len(got), nil, words, 1)
	if string(got[:]) != "hello world" {
		t.Errorf("got %q", got)
	}
}

func TestNothingAllocatesOrEscapes(t *testing.T) {
	nested := must(Vector(2, 2, 3, Of(element.Int16Int32)))
	allocations := testing.AllocsPerRun(10, func() {
		var dst, src, packed [128]byte
		shape, _ := nested.Measure(2)
		var c Walker
		c.Reset(nested, 2)
		c.Pack(packed[:shape.Size/2], unsafe.Pointer(&src))
		c.Unpack(unsafe.Pointer(&dst), packed[:])
		Copy(unsafe.Pointer(&dst), nested, 2, unsafe.Pointer(&src), char, shape.Size)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkMeasure(b *testing.B) {
	for b.Loop() {
		_, _ = double.Measure(100)
	}
}

func BenchmarkResetAndNext(b *testing.B) {
	vector := must(Vector(1024, 1, 2, double))
	for b.Loop() {
		var c Cursor
		c.Reset(vector, 1)
		c.Next(math.MaxInt)
	}
}

func BenchmarkCopy(b *testing.B) {
	vector := func(count, length int) *Type { return must(Vector(count, length, 2*length, double)) }
	dense := must(Contiguous(1024, double))
	face := must(Subarray([]int{34, 34, 34}, []int{32, 32, 1}, []int{1, 1, 1}, RowMajor, double))
	irregular := must(IndexedBlock(1, listOf(1024, func(i int) int { return 8*i + i*i%7 + i/500 }), double))
	records := must(Contiguous(1024, Of(element.Int16Int32)))
	dst, src := make([]float64, 1<<16), make([]float64, 1<<16)
	for _, row := range []struct {
		name     string
		to, from *Type
	}{
		{"one element", double, double},
		{"vector of 2", vector(2, 1), dense},
		{"pair", Of(element.Int16Int32), Of(element.Int16Int32)},
		{"vector from dense", vector(1024, 1), dense},
		{"vector from vector", vector(1024, 1), vector(1024, 1)},
		{"unequal blocks", vector(1024, 1), vector(512, 2)},
		{"halo face", face, face},
		{"irregular", irregular, dense},
		{"records", records, records},
	} {
		b.Run(row.name, func(b *testing.B) {
			for b.Loop() {
				Copy(unsafe.Pointer(&dst[0]), row.to, 1, unsafe.Pointer(&src[0]), row.from, 1)
			}
		})
	}
}
