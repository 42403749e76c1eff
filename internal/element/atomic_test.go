package element

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"testing"
	"unsafe"
)

func bitsOf(b []byte) uint64 {
	var word [8]byte
	copy(word[:], b)
	return binary.LittleEndian.Uint64(word[:])
}

func TestUpdateMatchesReduce(t *testing.T) {
	memory := unsafe.Slice((*byte)(start(make([]uint64, 256))), 2048)
	check := func(op Op, k Kind) {
		if !k.Atomic() {
			return
		}
		size := k.Size()
		copy(memory, awkward(k, len(memory), 1))
		operands, want := awkward(k, len(memory), 2), slices.Clone(memory)
		Reduce(op, k, start(want), start(operands), len(want)/size)
		for i := 0; i < len(memory); i += size {
			before := bitsOf(memory[i : i+size])
			if old := Update(op, k, start(memory[i:]), bitsOf(operands[i:i+size])); old != before {
				t.Fatalf("%v of %v returns %#x for %#x", op, k, old, before)
			}
		}
		if !same(k, memory, want) {
			t.Errorf("%v of %v differs from Reduce", op, k)
		}
	}
	eachAllowed(check)
	for k := range kindCount {
		check(Replace, k)
		check(NoOp, k)
	}
}

func TestCompareAndSwap(t *testing.T) {
	for size := 1; size <= 8; size *= 2 {
		memory := unsafe.Slice((*byte)(start([]uint64{math.MaxUint64, math.MaxUint64, math.MaxUint64})), 24)
		want, ones := slices.Clone(memory), bitsOf(memory[:size])
		if old := CompareAndSwap(size, start(memory[size:]), 1, 0); old != ones || !bytes.Equal(memory, want) {
			t.Errorf("a mismatch of %d bytes returns %#x and leaves % x", size, old, memory)
		}
		clear(want[size : 2*size])
		if old := CompareAndSwap(size, start(memory[size:]), ones, 0); old != ones || !bytes.Equal(memory, want) {
			t.Errorf("a match of %d bytes returns %#x and leaves % x", size, old, memory)
		}
	}
}

func TestUpdateLosesNothing(t *testing.T) {
	const workers, rounds = 4, 50_001
	for k, one := range map[Kind]uint64{
		Uint8: 1, Int16: 1, Int32: 1, Int64: 1, Float32: uint64(math.Float32bits(1)), Float64: math.Float64bits(1),
	} {
		var shared, alone uint64
		var group sync.WaitGroup
		for range workers {
			group.Go(func() {
				for range rounds {
					Update(Sum, k, unsafe.Pointer(&shared), one)
				}
			})
		}
		group.Wait()
		for range workers * rounds {
			reducePortable(Sum, k, unsafe.Pointer(&alone), unsafe.Pointer(&one), 1)
		}
		if shared != alone {
			t.Errorf("the sum of %v is %#x, want %#x", k, shared, alone)
		}
	}
}

func BenchmarkAtomic(b *testing.B) {
	p := unsafe.Pointer(new(uint64))
	for _, k := range []Kind{Int64, Float64} {
		b.Run("sum/"+k.String(), func(b *testing.B) {
			for range b.N {
				Update(Sum, k, p, 0)
			}
		})
	}
	b.Run("cas", func(b *testing.B) {
		for range b.N {
			CompareAndSwap(8, p, 0, 0)
		}
	})
}
