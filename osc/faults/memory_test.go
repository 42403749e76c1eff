package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/osc"
)

// heldBytes returns the memory in the memfds that this process has open, plus all of those that it only maps.
func heldBytes(t testing.TB) (total int64) {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	must(t, err)
	open := map[uint64]bool{}
	for _, descriptor := range descriptors {
		var file unix.Stat_t
		if name, _ := os.Readlink(descriptor); strings.Contains(name, "memfd:shmrma") && unix.Stat(descriptor, &file) == nil && !open[file.Ino] {
			open[file.Ino], total = true, total+file.Blocks*512
		}
	}
	for line := range strings.Lines(read(t, "/proc/self/maps")) {
		var start, end int64
		var inode uint64
		var skipped string
		if _, err := fmt.Sscanf(line, "%x-%x %s %s %s %d", &start, &end, &skipped, &skipped, &skipped, &inode); err == nil && strings.Contains(line, "memfd:shmrma") && !open[inode] {
			total += end - start
		}
	}
	return total
}

func TestADeadRanksMemoryReturns(t *testing.T) {
	const mebibyte = 1 << 20 / 8
	adopted := func(c osc.Comm, count int, _ ...osc.Option) (*osc.Window, []int64, error) {
		data := ones(count)
		w, err := osc.Create(c, data, osc.WithAdoption(osc.AdoptAlways))
		return w, data, err
	}
	for name, c := range map[string]struct {
		open  func(osc.Comm, int, ...osc.Option) (*osc.Window, []int64, error)
		count int
	}{
		"large":      {osc.Allocate[int64], 128 * mebibyte},
		"heap":       {osc.Allocate[int64], 12 * mebibyte},
		"contiguous": {osc.AllocateShared[int64], 6 * mebibyte},
		"adopted":    {adopted, 12 * mebibyte},
	} {
		t.Run(name, func(t *testing.T) {
			ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
				must(t, world.Barrier())
				before := heldBytes(t)
				w, data, err := c.open(world, c.count)
				must(t, err)
				for i := 0; i < min(len(data), 12*mebibyte); i += 512 {
					data[i] = 1
				}
				must(t, errors.Join(w.Fence(), osc.Put(w, ones(1), 1-w.Rank(), 0), w.Fence()))
				if world.Rank() == 0 {
					ranks.Die()
				}
				wantLost(t, w.Free(), 0)
				shared.Eventually(t, "the memory's return", func() bool { return heldBytes(t) < before+4<<20 })
			}, ranks.Killed(0), hangTime)
		})
	}
}

func TestClosedMemoryReturns(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		before := heldBytes(t)
		w, data := allocate(t, world, 1<<20)
		copy(data, ones(len(data)))
		must(t, errors.Join(w.Fence(), w.Close()))
		shared.Eventually(t, "the memory's return", func() bool { return heldBytes(t) < before+4<<20 })
		must(t, world.Barrier())
	}, hangTime)
}

func TestABadAddressNeverCrashesTheTarget(t *testing.T) {
	for name, option := range map[string]ranks.Option{"cma": ranks.Env("SHMRMA_ROUTES=cma,socket"), "socket": ranks.Env("SHMRMA_ROUTES=socket"), "tcp": overTCP} {
		t.Run(name, func(t *testing.T) { ranks.Run(t, 2, badAddresses, option, hangTime) })
	}
}

// The window has four parts: writable, read-only, inaccessible, and beyond the end of a file.
func badAddresses(t *testing.T, world *comm.Comm) {
	const part = 1 << 16 // elements
	fd, err := unix.MemfdCreate("parts", 0)
	must(t, errors.Join(err, unix.Ftruncate(fd, 3*part*8)))
	memory, err := unix.Mmap(fd, 0, 4*part*8, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	must(t, errors.Join(err, unix.Mprotect(memory[part*8:2*part*8], unix.PROT_READ), unix.Mprotect(memory[2*part*8:3*part*8], unix.PROT_NONE)))
	w := create(t, world, unsafe.Slice((*int64)(unsafe.Pointer(&memory[0])), 4*part))
	must(t, w.LockAll())
	for _, count := range []int{1, 100, part} {
		other, data, result := 1-w.Rank(), ones(count), make([]int64, count)
		strided, err := datatype.Vector((count+1)/2, 1, 2, datatype.Of[int64]())
		must(t, err)
		for _, disp := range []int{part, 2 * part, 3 * part, 2*part - count/2, part - count/2} {
			writes := []func() error{
				func() error { return osc.Put(w, data, other, disp) },
				func() error { return w.Put(osc.Slice(data[:(count+1)/2]), osc.At(other, disp, 1, strided)) },
				func() error { return osc.Accumulate(w, data, other, disp, osc.Sum) },
				func() error { return osc.GetAccumulate(w, data, result, other, disp, osc.Sum) },
			}
			if disp+count > 2*part {
				writes = append(writes, func() error { return osc.Get(w, result, other, disp) })
			}
			if disp >= part {
				writes = append(writes, func() error { _, err := osc.CompareAndSwap[int64](w, 0, 1, other, disp); return err })
			}
			for i, operation := range writes {
				if err := errors.Join(operation(), w.Flush(other)); !errors.Is(err, osc.ErrRange) {
					t.Fatalf("operation %d, %d elements at %d: got %v, want ErrRange", i, count, disp, err)
				}
			}
		}
		must(t, errors.Join(osc.Accumulate(w, data, other, 0, osc.Replace), w.Flush(other), osc.Get(w, result, other, 0), w.Flush(other)))
		if !slices.Equal(result, data) {
			t.Fatalf("%d elements did not arrive after the errors", count)
		}
		must(t, errors.Join(osc.Get(w, result, other, part), w.Flush(other)))
	}
	must(t, w.Free())
}
