package element

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/kernel"
	"github.com/shmrma/shmrma/internal/testing/guard"
	"github.com/shmrma/shmrma/internal/testing/need"
)

func start[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

// floatLane returns the size of the floats that k is made of, or 0.
func floatLane(k Kind) int {
	return [kindCount]int{Float32: 4, Complex64: 4, Float64: 8, Complex128: 8}[k]
}

// awkward returns elements of which half are zeros, extremes and NaNs.
func awkward(k Kind, size int, seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	lane := min(k.Size(), 8)
	if floatLane(k) != 0 {
		lane = floatLane(k)
	}
	sign := uint64(1) << (8*lane - 1)
	special := []uint64{0, 0, 1, sign, sign, sign - 1, sign + 1, math.MaxUint64, 0x7f800000, 0x7f800001, 0x7ff0 << 48, 0xfff0 << 48, 0x7ff0<<48 + 1}
	var data []byte
	for len(data) < size {
		value := random.Uint64()
		if random.IntN(2) == 0 {
			value = special[random.IntN(len(special))]
		}
		data = binary.LittleEndian.AppendUint64(data, value)[:len(data)+lane]
	}
	return data[:size]
}

// same compares bits, but lets any NaN stand for another.
func same(k Kind, a, b []byte) bool {
	lane := floatLane(k)
	if lane == 0 || bytes.Equal(a, b) {
		return bytes.Equal(a, b)
	}
	isNaN := func(b []byte) bool {
		if lane == 4 {
			return math.IsNaN(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))))
		}
		return math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(b)))
	}
	for i := 0; i < len(a); i += lane {
		if x, y := a[i:i+lane], b[i:i+lane]; !bytes.Equal(x, y) && (!isNaN(x) || !isNaN(y)) {
			return false
		}
	}
	return true
}

func eachAllowed(visit func(Op, Kind)) {
	for k := range kindCount {
		for op := range Replace {
			if Allows(op, k) {
				visit(op, k)
			}
		}
	}
}

// From 16 KiB on, a loop that prefetches hands over to the plain one.
func TestKernelsTakeLongVectors(t *testing.T) {
	const shortest, longest = 16<<10 - 64, 16<<10 + 512
	src := guard.Pages(t, longest, 1)
	eachAllowed(func(op Op, k Kind) {
		if reduceKernels[k][op].dense == 0 {
			return
		}
		a, b := awkward(k, longest, 1), awkward(k, longest, 2)
		want := slices.Clone(a)
		reducePortable(op, k, start(want), start(b), longest/k.Size())
		for n := shortest; n <= longest; n += 48 {
			got, from := slices.Clone(a), src[len(src)-n:]
			copy(from, b)
			if Reduce(op, k, start(got), start(from), n/k.Size()); !same(k, got[:n], want[:n]) || !bytes.Equal(got[n:], a[n:]) {
				t.Fatalf("%v of %d bytes of %v is wrong", op, n, k)
			}
		}
	})
}

func TestKernelsMatchPortable(t *testing.T) {
	const longest, margin = 2500, 80 // two turns of the widest SVE loop, and past AVX-512's cut-off at 2 KiB
	dst, src := guard.Pages(t, 4096, 1), guard.Pages(t, 4096, 2)
	for _, set := range kernel.Sets() {
		if set.Kernels["sum/float64"] == 0 {
			continue
		}
		t.Run(set.Name, func(t *testing.T) {
			if !set.Usable {
				need.Hardware(t, "this processor lacks "+set.Name)
			}
			tested := map[kernel.Func]bool{}
			eachAllowed(func(op Op, k Kind) {
				entry := kernel.Func(set.Kernels[reduceKernelName(op, k)])
				if entry == 0 {
					return
				}
				stride := k.Size()
				if testing.Short() || tested[entry] {
					stride *= 1 + 2*(24/stride)
				}
				tested[entry] = true
				a, b := awkward(k, longest, 1), awkward(k, longest, 2)
				want := slices.Clone(a)
				reducePortable(op, k, start(want), start(b), longest/k.Size())
				blank := bytes.Repeat([]byte{0xa5}, len(dst))
				for n := 0; n <= longest; n += stride {
					skew := n / stride % 67
					for _, c := range [][2]int{{0, len(src) - n}, {len(dst) - n, 0}, {skew, 3}, {skew * k.Size() % 128, 16}} {
						low, high := max(c[0]-margin, 0), min(c[0]+n+margin, len(dst))
						copy(dst[low:high], blank)
						to, from := dst[c[0]:][:n], src[c[1]:][:n]
						copy(to, a)
						copy(from, b)
						entry.Run(start(to), start(from), n)
						if !same(k, to, want[:n]) || !bytes.HasPrefix(blank, dst[low:c[0]]) || !bytes.HasPrefix(blank, dst[c[0]+n:high]) {
							t.Fatalf("%v of %d bytes of %v is wrong at offsets %v", op, n, k, c)
						}
					}
				}
			})
			if len(tested) != 47 {
				t.Errorf("%d kernels are in use, want 47", len(tested))
			}
		})
	}
}

func TestKernelsRunLongVectors(t *testing.T) {
	a, b := make([]int32, 300_001), make([]int32, 300_001)
	for i := range a {
		a[i], b[i] = int32(i), int32(2*i)
	}
	Reduce(Sum, Int32, start(a), start(b), len(a))
	for i, sum := range a {
		if sum != int32(3*i) {
			t.Fatalf("element %d is %d", i, sum)
		}
	}
}

func expect[T any](t *testing.T, op Op, k Kind, a, b, want T) {
	t.Helper()
	got := a
	Reduce(op, k, unsafe.Pointer(&got), unsafe.Pointer(&b), 1)
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%v of %v %v and %v is %v, want %v", op, k, a, b, got, want)
	}
}

func TestKnownResults(t *testing.T) {
	nan, minusZero := math.NaN(), math.Copysign(0, -1)
	for _, order := range [][2]int{{0, 1}, {1, 0}} {
		zeros, mixed := [2]float64{0, minusZero}, [2]float64{1, nan}
		expect(t, Min, Float64, zeros[order[0]], zeros[order[1]], minusZero)
		expect(t, Max, Float64, zeros[order[0]], zeros[order[1]], 0)
		expect(t, Min, Float64, mixed[order[0]], mixed[order[1]], nan)
		expect(t, Max, Float64, mixed[order[0]], mixed[order[1]], nan)
	}
	expect[int8](t, Sum, Int8, 127, 1, -128)
	expect[int16](t, LogicalXor, Int16, 256, 2, 0)
	expect[int16](t, LogicalAnd, Int16, 256, 2, 1)
	expect(t, LogicalOr, Bool, false, true, true)
	expect(t, Product, Complex128, 1+2i, 3+4i, -5+10i)
	expect(t, Replace, Float64, 1.5, 2.5, 2.5)
	expect(t, NoOp, Float64, 1.5, 2.5, 1.5)
	expect(t, MinLoc, Int32Int32, [2]int32{5, 9}, [2]int32{5, 2}, [2]int32{5, 2})
	expect(t, MaxLoc, Int64Int64, [2]int64{5, 1}, [2]int64{6, 2}, [2]int64{6, 2})
	expect(t, MinLoc, Float64Float64, [2]float64{5, 3}, [2]float64{6, 2}, [2]float64{5, 3})
	expect(t, MaxLoc, Int16Int32, [4]int16{-1, 7, 0, 99}, [4]int16{4, 8, 1, 55}, [4]int16{4, 8, 1, 99})
}

func TestKinds(t *testing.T) {
	type celsius float32
	got := []Kind{
		KindOf[int8](), KindOf[int16](), KindOf[int32](), KindOf[int](), KindOf[uint8](), KindOf[uint16](), KindOf[uint32](),
		KindOf[uintptr](), KindOf[celsius](), KindOf[float64](), KindOf[complex64](), KindOf[complex128](),
	}
	for i, k := range got {
		if k != Int8+Kind(i) {
			t.Errorf("KindOf gives %v for %v", k, Int8+Kind(i))
		}
	}
	if Allows(Replace, Mixed) || Allows(255, Int8) || Allows(Sum, 255) || Allows(BitOr, Float32) || Allows(Min, Complex64) || Allows(Sum, Bool) {
		t.Error("an undefined operation is allowed")
	}
}

func TestOperandsStayOnTheStack(t *testing.T) {
	if n := testing.AllocsPerRun(10, func() {
		var a, b [128]uint64
		Reduce(Sum, Float64, unsafe.Pointer(&a), unsafe.Pointer(&b), 128)
		Reduce(Replace, Float64, unsafe.Pointer(&a), unsafe.Pointer(&b), 128)
		Update(Max, Int16, unsafe.Pointer(&a), 1)
		arch.Fence()
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkSum(b *testing.B) {
	for _, n := range []int{4 << 10, 256 << 10} {
		dst, src := guard.Pages(b, n, 1), guard.Pages(b, n+16, 2)
		clear(dst)
		clear(src)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				Reduce(Sum, Float64, start(dst), start(src[16:]), n/8)
			}
		})
	}
}
