package osc_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// untouched returns zeroes that take no memory until they are written.
func untouched(size int) []byte {
	return must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE))
}

// folded returns address space in which the same memory repeats, except in the last period.
func folded(size, period int) []byte {
	memory, fd := untouched(size), must(unix.MemfdCreate("folded", 0))
	defer unix.Close(fd)
	check(unix.Ftruncate(fd, int64(period)))
	for at := 0; at < size-period; at += period {
		must(unix.MmapPtr(fd, 0, pointerTo(memory[at:]), uintptr(period), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE))
	}
	return memory
}

// A size of 2^32 is zero in 32 bits, and the kernel stops a copy between processes at 2 GiB.
func TestPutOfFourGibibytes(t *testing.T) {
	if testing.Short() {
		t.Skip("copies 4 GiB on two routes")
	}
	ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
		const size, period = 1 << 32, 1 << 20
		block := must(datatype.Contiguous(1<<30, datatype.Byte))
		original := must(datatype.Subarray([]int{4}, []int{4}, []int{0}, datatype.RowMajor, block))
		whole := must(original.Dup())
		check(block.Free())
		check(original.Free())
		equal("the size", whole.Size(), size)

		source, target := untouched(size), folded(size, period)
		_ = unix.Madvise(source, unix.MADV_HUGEPAGE) // fewer faults, if the kernel can
		source[size-1] = 1
		copy(target, repeat[byte](9, period))
		win := must(osc.Create(world, target))
		if check(win.Fence()); world.Rank() == 0 {
			for rank, route := range []string{"shm", "cma"} {
				equal("the route", must(win.Route(rank)).Name, route)
				check(win.Put(osc.Typed(source, 1, whole), osc.At(rank, 0, 1, whole)))
			}
		}
		check(win.Free())
		same("the first bytes", target[:period], source[:period])
		same("the last bytes", target[size-period:], source[size-period:])
	}, ranks.Env("SHMRMA_ROUTES=cma"))
}
