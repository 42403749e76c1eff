package element

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/shmrma/shmrma/internal/testing/need"
)

// awkwardWide favours cancellation, ties, overflow and subnormal results.
func awkwardWide(f format, random *rand.Rand) wide {
	word := func() uint64 {
		return []uint64{0, math.MaxUint64, 1 << random.IntN(64), random.Uint64()}[random.IntN(4)]
	}
	centre := []int{0, 60, bias / 2, bias, bias, bias - int(f), 3 * bias / 2, topExponent}[random.IntN(8)]
	exponent := uint64(min(max(centre+random.IntN(7)-3, 0), topExponent))
	head := exponent | uint64(random.IntN(2))*signBit
	if f == extended {
		return wide{word()>>1 | min(exponent, 1)<<63, head}
	}
	return wide{word(), word()>>16 | head<<48}
}

func TestWideNumbersMatchC(t *testing.T) {
	for k, cType := range map[Kind]string{Float128: "_Float128", LongDouble: "long double", Int128: "__int128"} {
		oracle := exec.Command(filepath.Join(t.TempDir(), "wide"))
		if output, err := exec.Command(need.Program(t, "gcc"), "-fwrapv", "-DT="+cType, "-o", oracle.Path, "testdata/wide.c").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		f, random := formatOf(k), rand.New(rand.NewPCG(1, 2))
		pairs := make([][2]wide, 20000)
		for i := range pairs {
			pairs[i] = [2]wide{awkwardWide(f, random), awkwardWide(f, random)}
			if k == Int128 {
				pairs[i][0][1] = random.Uint64()
			}
		}
		oracle.Stdin = bytes.NewReader(unsafe.Slice((*byte)(start(pairs)), 32*len(pairs)))
		output, err := oracle.Output()
		if err != nil || len(output) != 64*len(pairs) {
			t.Fatalf("the oracle wrote %d bytes: %v", len(output), err)
		}
		for i, results := range unsafe.Slice((*[4]wide)(start(output)), len(pairs)) {
			for op, want := range results {
				got := pairs[i][0]
				Reduce(Op(op), k, unsafe.Pointer(&got), unsafe.Pointer(&pairs[i][1]), 1)
				if k != Int128 {
					if f == extended {
						want[1] &= 0xffff
					}
					x, y := f.decode(got), f.decode(want)
					if x == nil && y == nil || Op(op) >= Min && x != nil && y != nil && x.Cmp(y) == 0 {
						continue // C leaves open which NaN, and which zero is less
					}
				}
				if got != want {
					t.Fatalf("%v of %v %x is %x, want %x", Op(op), k, pairs[i], got, want)
				}
			}
		}
	}
}

func TestWideCompounds(t *testing.T) {
	for _, kinds := range [][2]Kind{{Float128, Complex256}, {LongDouble, ComplexLongDouble}} {
		n := func(x float64) wide { return formatOf(kinds[0]).encode(big.NewFloat(x)) }
		minusZero := n(math.Copysign(0, -1))
		expect(t, Min, kinds[0], n(0), minusZero, minusZero)
		expect(t, Max, kinds[0], minusZero, n(0), n(0))
		expect(t, Sum, kinds[1], [2]wide{n(1), n(2)}, [2]wide{n(3), n(4)}, [2]wide{n(4), n(6)})
		expect(t, Product, kinds[1], [2]wide{n(1), n(2)}, [2]wide{n(3), n(4)}, [2]wide{n(-5), n(10)})
		if kinds[0] == LongDouble {
			expect(t, MaxLoc, LongDoubleInt32, [2]wide{n(1), {3}}, [2]wide{n(2), {7}}, [2]wide{n(2), {7}})
			expect(t, MinLoc, LongDoubleInt32, [2]wide{n(1), {3}}, [2]wide{n(1), {2}}, [2]wide{n(1), {2}})
		}
	}
}
