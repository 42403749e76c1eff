package arch

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/shmrma/shmrma/internal/kernel"
	"github.com/shmrma/shmrma/internal/testing/guard"
)

const chunk = kernel.Chunk

func at(b []byte, offset int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), offset)
}

// checkCopy copies n bytes next to each guard page, and checks the neighbours too.
func checkCopy(t *testing.T, run func(dst, src unsafe.Pointer, n int), dst, src []byte, n int) {
	t.Helper()
	span := n + 320
	for _, c := range []struct{ window, to, from int }{
		{0, 0, len(src) - n}, {0, 1 + n%255, 0}, {len(dst) - span, 320, n % 61}, {0, 16, 0},
	} {
		window := dst[c.window:][:span]
		copy(window, src[77:])
		want := slices.Clone(window)
		copy(want[c.to:], src[c.from:][:n])
		run(at(window, c.to), at(src, c.from), n)
		if !bytes.Equal(window, want) {
			t.Fatalf("%d bytes from offset %d to offset %d are wrong", n, c.from, c.window+c.to)
		}
	}
}

func TestCopy(t *testing.T) {
	dst, src := guard.Pages(t, 2*chunk+1024, 1), guard.Pages(t, 2*chunk+1024, 2)
	defer SetStreamCutoff(0)
	for _, cutoff := range []int{1 << 30, 4096, 1} {
		SetStreamCutoff(cutoff)
		for n := range 1100 {
			checkCopy(t, Copy, dst, src, n)
		}
		for _, n := range []int{4095, 4096, 4097, 9001, 28<<10 - 1, 28 << 10, chunk - 1, chunk, chunk + 1, chunk + 127, 2*chunk + 129} {
			checkCopy(t, Copy, dst, src, n)
		}
	}
}

// C calls the kernels at sizes that Copy keeps from them, and one set may hide another's.
func TestCopyKernels(t *testing.T) {
	dst, src := guard.Pages(t, 8192, 1), guard.Pages(t, 8192, 2)
	for _, set := range kernel.Sets() {
		for _, name := range []string{"copy", "stream"} {
			for n := 0; n < 1500 && set.Usable && set.Kernels[name] != 0; n++ {
				checkCopy(t, kernel.Func(set.Kernels[name]).Run, dst, src, n)
			}
		}
	}
}

// A peer may poll the memory that a put is filling.
func TestCopyShowsOnlyOldAndNewBytes(t *testing.T) {
	const size = 64 << 10
	dst, src := guard.Pages(t, size, 1), guard.Pages(t, size, 2)
	for i := range size {
		dst[i], src[i] = 0xff, 0xff
	}
	defer SetStreamCutoff(0)
	SetStreamCutoff(1)
	var copied atomic.Bool
	go func() {
		defer copied.Store(true)
		for range 2000 {
			Copy(at(dst, 0), at(src, 0), size)
		}
	}()
	strange := 0
	for !copied.Load() {
		if atomic.LoadUint64((*uint64)(at(dst, size/2))) != math.MaxUint64 {
			strange++
		}
	}
	if strange > 0 {
		t.Errorf("%d loads gave bytes that nobody wrote", strange)
	}
}

func TestCopyOverlapping(t *testing.T) {
	memory := guard.Pages(t, 16384, 1)
	for _, n := range []int{8, 100, kernel.Cutoff, 5000} {
		for _, shift := range []int{-n, 1 - n, -33, -1, 0, 1, 33, n - 1, n} {
			want := slices.Clone(memory)
			copy(want[5001+shift:], want[5001:][:n])
			Copy(at(memory, 5001+shift), at(memory, 5001), n)
			if !bytes.Equal(memory, want) {
				t.Fatalf("moving %d bytes by %d went wrong", n, shift)
			}
		}
	}
}

func TestCopyStrided(t *testing.T) {
	dst, src := guard.Pages(t, 1<<20, 1), guard.Pages(t, 1<<20, 2)
	first := func(stride, block, count int) (offset, span int) {
		reach := max(count-1, 0) * stride
		return max(-reach, 0), max(reach, -reach) + block
	}
	for _, block := range []int{1, 2, 3, 4, 8, 16, 24} {
		for _, strides := range [][2]int{{block, 2 * block}, {2*block + 1, block}, {-block - 3, block}, {block, -40}, {33, 0}, {0, 9}} {
			for _, count := range []int{0, 1, 2, 3, 4, 5, 7, 8, 9, 31, 32, 33, 67, chunk/64 + 1} {
				to, dstSpan := first(strides[0], block, count)
				from, srcSpan := first(strides[1], block, count)
				window, source := dst[:dstSpan+64], src[len(src)-srcSpan:]
				copy(window, src[3:])
				want := slices.Clone(window)
				for i := range count {
					copy(want[to+i*strides[0]:], source[from+i*strides[1]:][:block])
				}
				CopyStrided(at(window, to), strides[0], at(source, from), strides[1], block, count)
				if !bytes.Equal(window, want) {
					t.Fatalf("%d blocks of %d bytes at strides %v are wrong", count, block, strides)
				}
			}
		}
	}
}

// Equal short strides go by whole lines, at any alignment and right up to a guard page.
func TestCopyStridedWithinLines(t *testing.T) {
	dst, src := guard.Pages(t, 4096, 1), guard.Pages(t, 4096, 2)
	for _, c := range []struct{ block, stride int }{{1, 1}, {1, 2}, {3, 4}, {4, 8}, {8, 16}, {16, 16}, {8, 32}, {31, 32}} {
		for n := range 400 {
			count := 60 + n/c.stride + n%7
			span := (count-1)*c.stride + c.block
			for _, offsets := range [][2]int{{n % 67, len(src) - span}, {len(dst) - span, n % 67}} {
				copy(dst, src[n:])
				want := slices.Clone(dst)
				for i := range count {
					copy(want[offsets[0]+i*c.stride:], src[offsets[1]+i*c.stride:][:c.block])
				}
				CopyStrided(at(dst, offsets[0]), c.stride, at(src, offsets[1]), c.stride, c.block, count)
				if !bytes.Equal(dst, want) {
					t.Fatalf("%d blocks of %+v at offsets %v are wrong", count, c, offsets)
				}
			}
		}
	}
}

// A block may overlap its own destination, which no kernel allows.
func TestCopyStridedOverlapping(t *testing.T) {
	memory := guard.Pages(t, 16384, 1)
	for _, c := range []struct{ block, dstStride, srcStride, count int }{{8, 16, 16, 99}, {24, 64, 64, 9}, {300, 900, 900, 5}, {300, 1000, 900, 5}} {
		for _, shift := range []int{-c.block, 1 - c.block, -3, 0, 3, c.block / 2} {
			want := slices.Clone(memory)
			for i := range c.count {
				copy(want[1001+shift+i*c.dstStride:], want[1001+i*c.srcStride:][:c.block])
			}
			CopyStrided(at(memory, 1001+shift), c.dstStride, at(memory, 1001), c.srcStride, c.block, c.count)
			if !bytes.Equal(memory, want) {
				t.Fatalf("moving %+v by %d went wrong", c, shift)
			}
		}
	}
}

func BenchmarkCopy(b *testing.B) {
	for _, n := range []int{4 << 10, 256 << 10, 64 << 20} {
		dst, src := guard.Pages(b, n, 1), guard.Pages(b, n+16, 2)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				Copy(at(dst, 0), at(src, 16), n)
				Fence()
			}
		})
	}
}

func BenchmarkCopyStrided(b *testing.B) {
	for _, c := range []struct{ count, stride int }{{1024, 16}, {16384, 1040}} {
		dst, src := guard.Pages(b, c.count*c.stride, 1), guard.Pages(b, c.count*c.stride+16, 2)
		b.Run(fmt.Sprint(c.count, "x", c.stride), func(b *testing.B) {
			for b.Loop() {
				CopyStrided(at(dst, 0), c.stride, at(src, 16), c.stride, 8, c.count)
				Fence()
			}
		})
	}
}
