package osc_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// folded returns size bytes of address space in which the same period bytes of memory repeat.
func folded(size, period int) []byte {
	const access = unix.PROT_READ | unix.PROT_WRITE
	memory := must(unix.Mmap(-1, 0, size, access, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE))
	fd := must(unix.MemfdCreate("folded", 0))
	defer unix.Close(fd)
	check(unix.Ftruncate(fd, int64(period)))
	// The last period is memory of its own.
	for at := 0; at < size-period; at += period {
		must(unix.MmapPtr(fd, 0, pointerTo(memory[at:]), uintptr(period), access, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE))
	}
	return memory
}

// A size of 2^32 is zero in 32 bits, and the kernel stops a copy between processes at 2 GiB.
func TestPutOfFourGibibytes(t *testing.T) {
	if testing.Short() {
		t.Skip("copies 4 GiB on each route")
	}
	for _, route := range []string{"cma", "socket"} {
		ranks.Run(t, 2, func(_ *testing.T, world *comm.Comm) {
			const size, period = 1 << 32, 1 << 20
			block := must(datatype.Contiguous(1<<30, datatype.Byte))
			original := must(datatype.Subarray([]int{4}, []int{4}, []int{0}, datatype.RowMajor, block))
			whole := must(original.Dup())
			check(block.Free())
			check(original.Free())
			equal("the size", whole.Size(), size)

			source, target := folded(size, period), folded(size, period)
			source[5], source[size-1] = 1, 2
			win := must(osc.Create(world, target))
			if check(win.Fence()); world.Rank() == 0 {
				equal("the route", must(win.Route(1)).Name, route)
				check(win.Put(osc.Typed(source, 1, whole), osc.At(1, 0, 1, whole)))
				if route == "cma" { // the route to oneself is the same in both runs
					check(win.Put(osc.Typed(source, 1, whole), osc.At(0, 0, 1, whole)))
				}
			}
			if check(win.Free()); world.Rank() == 1 || route == "cma" {
				same("the first bytes", target[:period], source[:period])
				same("the last bytes", target[size-period:], source[size-period:])
			}
		}, ranks.Env("SHMRMA_ROUTES="+route))
	}
}
