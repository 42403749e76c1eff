package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

const mib = 1 << 20

// sharedSpace returns how much of the engine's segments is mapped, and how long the open ones are.
func sharedSpace(t *testing.T) (mapped, files int64) {
	for line := range strings.Lines(read(t, "/proc/self/maps")) {
		var start, end int64
		if strings.Contains(line, "memfd:shmrma") {
			_, err := fmt.Sscanf(line, "%x-%x", &start, &end)
			must(t, err)
		}
		mapped += end - start
	}
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	must(t, err)
	for _, path := range descriptors {
		if name, _ := os.Readlink(path); strings.Contains(name, "memfd:shmrma") {
			info, err := os.Stat(path)
			must(t, err)
			files += info.Size()
		}
	}
	return mapped, files
}

// watchSpace returns a check of the growth from now on. It allows each of two ranks its
// idle mappings, and a heap that has held one block of middling size.
func watchSpace(t *testing.T) (wantSpace func(when string, inUse int)) {
	const slack = 2 * 34 * mib
	mappedBefore, filesBefore := sharedSpace(t)
	return func(when string, inUse int) {
		t.Helper()
		mapped, files := sharedSpace(t)
		if mapped, files = mapped-mappedBefore, files-filesBefore; max(mapped, files) > int64(inUse+slack) {
			t.Errorf("%s: %d MiB more are mapped and files have %d more, with %d in use", when, mapped/mib, files/mib, inUse/mib)
		}
	}
}

// swapLastBytes has each of two ranks put a value into the other's last byte.
func swapLastBytes(t *testing.T, w *osc.Window, data []byte, theirLast int, value byte) {
	t.Helper()
	if data[len(data)-1] != 0 {
		t.Error("new memory is not zero")
	}
	must(t, w.Fence())
	must(t, osc.Put(w, []byte{value}, 1-w.Rank(), theirLast))
	must(t, w.Fence())
	if got := data[len(data)-1]; got != value {
		t.Errorf("the last of %d bytes is %d, want %d", len(data), got, value)
	}
}

func TestSpaceIsWhatWasAllocatedAndReturns(t *testing.T) {
	sizes := []int{1100 * mib, 3 * mib, 31 * mib, 700*mib + 1, 17*mib - 1, 100 << 10, 33 * mib, 1000 * mib, 9 * mib, 25 * mib}
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		child.Limit(t, syscall.RLIMIT_AS, uint64(status(t, "VmSize")+3900*mib))
		child.Limit(t, syscall.RLIMIT_FSIZE, 2048*mib)
		must(t, world.Barrier()) // which links the ranks
		wantSpace := watchSpace(t)
		for round, size := range sizes {
			w, data, err := osc.Allocate[byte](world, size)
			must(t, err)
			swapLastBytes(t, w, data, size-1, byte(round+1))
			if route, err := w.Route(1 - w.Rank()); err != nil || route.Name != "shm" {
				t.Errorf("%d bytes are reached by %v: %v", size, route, err)
			}
			wantSpace("in an allocate window", 2*size)
			must(t, w.Free())

			w, data, err = osc.AllocateShared[byte](world, size/2)
			must(t, err)
			swapLastBytes(t, w, data, size/2-1, byte(round+1))
			wantSpace("in a shared window", size)
			must(t, w.Free())
			wantSpace("after Free", 0)
		}
	}, hangTime)
}

func TestSpaceOfDetachedMemoryReturns(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		w, err := osc.CreateDynamic(world)
		must(t, err)
		wantSpace := watchSpace(t)
		for round := range 12 {
			size := []int{200, 24, 130}[round%3]*mib + round<<16
			data, err := osc.AllocMem[byte](size)
			must(t, err)
			address, err := osc.Attach(w, data)
			must(t, err)
			theirs := int(sum(t, world, int64(address))) - address
			swapLastBytes(t, w, data, theirs+size-1, byte(round+1))
			wantSpace("while attached", 2*size)
			must(t, osc.Detach(w, data))
			must(t, osc.FreeMem(data))
		}
		must(t, w.Free())
		wantSpace("after Free", 0)
	}, hangTime)
}

func TestAPeerTooLargeToMapIsCopiedTo(t *testing.T) {
	const size = 1024 * mib
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		child.Limit(t, syscall.RLIMIT_AS, uint64(status(t, "VmSize")+2*size+size/2))
		w, data, err := osc.Allocate[byte](world, size)
		must(t, err)
		swapLastBytes(t, w, data, size-1, 1)
		if route, err := w.Route(1 - w.Rank()); err != nil || !strings.Contains(route.Reason, "ulimit -v") {
			t.Errorf("the route is %v: %v", route, err)
		}
		must(t, w.Free())
	}, hangTime)
}
